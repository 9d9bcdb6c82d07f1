package claim

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/server/internal/capacity"
	"github.com/onceward/onceward/server/internal/clock"
	"github.com/onceward/onceward/server/internal/response"
	"github.com/onceward/onceward/server/internal/store"
)

const (
	// patience outlasts an etcd election.
	patience   = 4 * time.Second
	retryPause = 50 * time.Millisecond
)

// Config is what an Engine stands on.
type Config struct {
	Store     store.Store
	Clock     *clock.Clock
	Responses *response.Packer
	Logger    *slog.Logger
}

// Engine applies the state machine to the store. Its errors are refusals, or else mean that
// the store could not answer.
type Engine struct {
	store     store.Store
	clock     *clock.Clock
	responses *response.Packer
	log       *slog.Logger
	space     *capacity.Monitor
	caps      *capacity.Caps
	holds     holds
	recent    *recentKeys
	undoer    undoer
	unknown   atomic.Int64

	waiting  atomic.Int32
	draining atomic.Bool

	life   context.Context
	stop   context.CancelFunc
	upkeep sync.WaitGroup
}

// NewEngine returns an engine, which must be shut down before its store is closed.
func NewEngine(cfg Config) *Engine {
	life, stop := context.WithCancel(context.Background())
	e := &Engine{store: cfg.Store, clock: cfg.Clock, responses: cfg.Responses, log: cfg.Logger, recent: new(recentKeys), life: life, stop: stop}
	e.space = capacity.NewMonitor(e.store, e.footprintOf, e.log)
	e.caps = capacity.NewCaps(life, e.store)
	e.startUndoing()
	e.upkeep.Go(func() { e.space.Run(life) })
	e.upkeep.Go(e.keepCountingUnknown)
	return e
}

// Now returns the store's time.
func (e *Engine) Now() Millis { return MillisOf(e.clock.Now()) }

// Wall turns a deadline into a time of day.
func (e *Engine) Wall(deadline Millis) time.Time { return deadline.Time().Add(e.clock.Offset()) }

// Usage returns the store's size, and where it is heading.
func (e *Engine) Usage() (store.Usage, capacity.Forecast) { return e.store.Usage(), e.space.Forecast() }

func (e *Engine) footprintOf(key store.Key, value []byte) capacity.Footprint {
	record, _ := Decode(key, value) // what cannot be read is nobody's, and about to go
	now := e.Now()
	return capacity.Footprint{Client: record.Client, Age: (now - record.ClaimedAt).Duration(), Left: (record.KeepUntil - now).Duration()}
}

// Drain stops duplicates from waiting for their originals.
func (e *Engine) Drain() { e.draining.Store(true) }

// Shutdown waits, until ctx ends, for unanswered claims to be undone.
func (e *Engine) Shutdown(ctx context.Context) {
	defer context.AfterFunc(ctx, e.stop)()
	e.undoer.finish()
	e.stop()
	e.upkeep.Wait()
	e.caps.Wait()
}

// Stored is a record and the revision that it has in the store.
type Stored struct {
	Record
	Key      store.Key
	Revision int64
	// written is the entry, if this update wrote it.
	written store.Entry
}

// transition changes the record in place. It may run several times, each on a fresh read,
// and must recognise its own earlier write.
type transition func(current *Stored, now Millis) (write bool, err error)

// update is the one way that a record changes: read, decide, compare and swap. It returns
// the record as the transition left it, also with an error.
func (e *Engine) update(ctx context.Context, key store.Key, apply transition) (*Stored, error) {
	return e.updateFrom(ctx, key, store.Entry{}, false, apply)
}

// updateFrom skips the first read if it is guessing the entry. A guess leads only to a write,
// whose compare proves it, and never to an answer.
func (e *Engine) updateFrom(ctx context.Context, key store.Key, entry store.Entry, guessing bool, apply transition) (*Stored, error) {
	current := &Stored{Key: key}
	began := time.Now()
	var failure error
	for ; ; guessing = false {
		var err error
		if !guessing {
			entry, err = e.store.Get(ctx, key)
		}
		if err == nil && !e.clock.Confirmed() {
			err = clock.ErrUnconfirmed
		}
		if err == nil {
			if current.Record, err = Decode(key, entry.Value); err != nil {
				return current, err
			}
			current.Revision = entry.Revision
			keptUntil := current.KeepUntil
			write, refused := apply(current, e.Now())
			if !write || refused != nil {
				if guessing {
					continue
				}
				return current, refused
			}
			if errors.Is(failure, store.ErrFull) {
				return current, failure
			}
			if err = ctx.Err(); err != nil {
				return current, err
			}
			change := current.Change(key)
			change.KeepsLease = current.KeepUntil == keptUntil
			current.written, err = e.store.Swap(ctx, key, entry, change)
			if current.Revision = current.written.Revision; err == nil {
				e.space.Grew(current.Client, entry, current.written)
				return current, nil
			}
		}
		failure = err
		if ctx.Err() != nil || errors.Is(err, store.ErrClosed) || time.Since(began) > patience {
			return current, err
		}
		if !errors.Is(err, store.ErrConflict) {
			store.Pause(ctx, retryPause)
		}
	}
}
