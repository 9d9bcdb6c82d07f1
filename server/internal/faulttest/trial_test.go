//go:build linux

package faulttest

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/time/rate"

	"github.com/onceward/onceward/server/internal/testkit"
)

// size is the least that a trial does.
type size struct {
	faults, operations int
	// contests is how many identities are contended at once.
	contests int
}

// trial loads a deployment while breaking it.
type trial struct {
	size
	t       *testing.T
	target  *deployment
	figures *figures
	load    *workload
	// enough may end the faults early.
	enough func(*figures) bool
}

func runTrial(target *deployment, least size, enough func(*figures) bool) *figures {
	t, began := target.t, time.Now()
	tr := &trial{size: least, t: t, target: target, figures: newFigures(), enough: enough}
	defer func() {
		var own syscall.Rusage
		_ = syscall.Getrusage(syscall.RUSAGE_SELF, &own)
		t.Logf("seed %d, %s, at most %d MiB for clients and judges\n%s", *seed, time.Since(began).Round(time.Second), own.Maxrss>>10, tr.figures)
	}()

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	tr.load = &workload{ctx: ctx, clients: target.clients, seed: *seed, figures: tr.figures}
	var mended atomic.Bool
	tr.inParallel(cancel, func() bool {
		tr.load.contendOnce()
		return !mended.Load() && ctx.Err() == nil
	}, func() {
		tr.injectFaults()
		mended.Store(true)
	})
	if len(target.members) > 0 {
		_, term := target.leader()
		t.Logf("etcd reached term %d", term)
	}

	target.killAll()
	target.awaitListening()
	tr.inParallel(cancel, tr.load.auditOnce, func() {})
	return tr.figures
}

// inParallel repeats work on many goroutines until it returns false. If the test is stopped
// meanwhile, it cancels them and waits.
func (tr *trial) inParallel(cancel func(), work func() bool, meanwhile func()) {
	var workers sync.WaitGroup
	var finished atomic.Int64
	for range tr.contests {
		workers.Go(func() {
			defer finished.Add(1)
			for work() {
			}
		})
	}
	stopped := true
	defer func() {
		if stopped {
			cancel()
		}
		workers.Wait()
	}()
	meanwhile()
	// A worker that is judging its last history needs no more answers, and may take minutes.
	tr.whileAnswering(func() bool { return finished.Load()+tr.load.judging.Load() == int64(tr.contests) })
	stopped = false
}

// whileAnswering waits for as long as the service keeps answering, so a slow machine only
// makes the trial longer.
func (tr *trial) whileAnswering(done func() bool) {
	for !done() {
		before := tr.answers()
		testkit.Eventually(tr.t, "the service to answer again", func() bool { return done() || tr.answers() > before })
	}
}

func (tr *trial) answers() int { return int(tr.load.answers.Load()) }

// injectFaults spreads the faults evenly over the operations, so each strikes a busy service.
func (tr *trial) injectFaults() {
	n := &nemesis{target: tr.target, figures: tr.figures, random: rand.New(rand.NewPCG(*seed, 0))}
	progress := rate.Sometimes{Interval: 30 * time.Second}
	for !tr.t.Failed() && !tr.enough(tr.figures) {
		due := max(tr.operations*(n.dealt+1)/tr.faults, tr.answers()+tr.operations/tr.faults/4)
		tr.whileAnswering(func() bool { return tr.answers() >= due })
		if n.dealt >= tr.faults && coversEveryAnswer(tr.figures) {
			return
		}
		if n.dealt >= 10*tr.faults {
			tr.t.Fatal("some kinds of answer were never seen")
		}
		n.burst()
		tr.target.awaitListening()
		progress.Do(func() { tr.t.Logf("%d faults, %d answered operations", n.dealt, tr.answers()) })
	}
}

// coversEveryAnswer keeps a trial from passing because nothing of interest happened.
func coversEveryAnswer(f *figures) bool {
	for call, outcomes := range map[string][]string{
		callCheck:    {proceed, replay, duplicate, keyReused, inProgress, outcomeUnknown},
		callComplete: {accepted, freed, leftUnknown, claimLost},
		callAbandon:  {accepted},
		callRelease:  {accepted, claimLost},
		callUndo:     {accepted},
		callWithdraw: {accepted},
		callRenew:    {accepted},
	} {
		for _, outcome := range outcomes {
			if f.get(callsAnswered, answerRow(call, outcome)) == 0 {
				return false
			}
		}
	}
	return f.get(handlerRuns, takeover) > 0 && f.total(callsUnanswered) > 0
}
