package store

import (
	"context"
	"runtime"
)

const (
	// etcd's default limits are 128 operations and 1.5 MiB a request.
	maxBatchRecords = 127
	maxBatchBytes   = 400 << 10

	queueLength = 4096
)

// job is one caller's part of a batch.
type job struct {
	key  []byte
	done chan struct{}
	// entry is what a read found. A write expects to replace it, and then leaves its own.
	entry  Entry
	change Change
	err    error
}

// queue batches jobs with no timer: an idle worker takes one at once, and the rest gather
// while it is busy.
type queue struct {
	life   context.Context
	jobs   chan *job
	run    func(batch []*job) error
	finish func(batch []*job)
}

func newQueue(life context.Context, run func([]*job) error, finish func([]*job)) *queue {
	return &queue{life: life, jobs: make(chan *job, queueLength), run: run, finish: finish}
}

func (q *queue) add(j *job) {
	select {
	case q.jobs <- j:
	case <-q.life.Done():
	}
}

// wait returns nil once the job is finished, well or badly.
func (q *queue) wait(ctx context.Context, j *job) error {
	select {
	case <-j.done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-q.life.Done():
		return ErrClosed
	}
}

func (q *queue) serve() {
	batch := make([]*job, 0, maxBatchRecords)
	for {
		select {
		case <-q.life.Done():
			return
		case first := <-q.jobs:
			// Goroutines that are about to add a job get their turn. With none, this returns at once.
			runtime.Gosched()
			batch = q.gather(append(batch[:0], first), maxBatchRecords, maxBatchBytes)
		}
		if err := q.run(batch); err != nil {
			// Those waiting fail too, or each batch of them would sit through its own timeout.
			batch = q.gather(batch, queueLength, 1<<31-1)
			for _, j := range batch {
				j.err = err
			}
		}
		q.finish(batch)
		clear(batch)
	}
}

// gather adds waiting jobs. Only the last may carry the batch past maxBytes.
func (q *queue) gather(batch []*job, maxJobs, maxBytes int) []*job {
	for size := len(batch[0].change.Value); len(batch) < maxJobs && size < maxBytes; {
		select {
		case j := <-q.jobs:
			batch = append(batch, j)
			size += len(j.change.Value)
		default:
			return batch
		}
	}
	return batch
}

func wake(batch []*job) {
	for _, j := range batch {
		close(j.done)
	}
}
