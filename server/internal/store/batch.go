package store

import (
	"cmp"
	"context"
	"runtime"
	"slices"
	"sync"
	"time"
)

const (
	// etcd's default limits are 128 operations and 1.5 MiB a request.
	maxBatchRecords = 127
	maxBatchBytes   = 400 << 10

	// A batch smaller than this lets the goroutines that are about to join it run first.
	yieldBelow = 16
	// Large batches cost less for each Op, so a second one joins only a first that is this slow.
	overlapAfter = 3 * time.Millisecond
)

// Op is one caller's part of a batch.
type Op struct {
	Key Key
	// Entry is what a read found. A write expects to replace it, and then leaves its own.
	Entry  Entry
	Change Change
	// Err fails this Op alone.
	Err error
}

// batch is the Ops that share one request.
type batch struct {
	ops   []*Op
	bytes int
	// err fails every Op. It is set before done is closed.
	err  error
	done chan struct{}
}

// isFull lets only the last Op carry a batch past maxBatchBytes.
func (b *batch) isFull() bool { return len(b.ops) >= maxBatchRecords || b.bytes >= maxBatchBytes }

// Batcher is the group commit: it runs many reads, or many compare-and-swaps, as one request. An
// Op that finds no batch in flight goes at once, and the rest gather meanwhile.
type Batcher struct {
	life context.Context
	run  func(ops []*Op) error
	// queued wakes a worker, and turn is held by a batch in flight.
	queued, turn chan struct{}

	mu    sync.Mutex
	queue []*batch
	// writing holds the batch of each key's unfinished write: a transaction may write a key only once.
	writing map[Key]*batch
}

// NewBatcher returns a batcher for reads or for writes. An error from run fails its whole batch,
// and run must return soon after life ends.
func NewBatcher(life context.Context, run func(ops []*Op) error) *Batcher {
	b := &Batcher{life: life, run: run, queued: make(chan struct{}, 1), turn: make(chan struct{}, 1), writing: map[Key]*batch{}}
	context.AfterFunc(life, func() { b.failQueued(ErrClosed) })
	return b
}

// Get reads a record as part of a batch, which may ask for one key more than once.
func (b *Batcher) Get(ctx context.Context, key Key) (Entry, error) {
	op := &Op{Key: key}
	b.mu.Lock()
	joined := b.join(op)
	b.mu.Unlock()
	return joined.await(ctx, op)
}

// Swap writes a record as part of a batch. No two batches in flight share a key.
func (b *Batcher) Swap(ctx context.Context, key Key, prior Entry, change Change) (Entry, error) {
	op := &Op{Key: key, Entry: prior, Change: change}
	b.mu.Lock()
	joined, hasRival := b.writing[key]
	if hasRival {
		op.Err = ErrConflict
	} else if joined = b.join(op); joined != closedBatch {
		b.writing[key] = joined
	}
	b.mu.Unlock()
	return joined.await(ctx, op)
}

var closedBatch = func() *batch {
	closed := &batch{err: ErrClosed, done: make(chan struct{})}
	close(closed.done)
	return closed
}()

// join adds an Op to the queue, whose lock is held.
func (b *Batcher) join(op *Op) *batch {
	if b.life.Err() != nil {
		return closedBatch
	}
	if len(b.queue) == 0 || b.queue[len(b.queue)-1].isFull() {
		b.queue = append(b.queue, &batch{done: make(chan struct{})})
		b.wakeWorker()
	}
	last := b.queue[len(b.queue)-1]
	last.ops, last.bytes = append(last.ops, op), last.bytes+len(op.Change.Value)
	return last
}

func (b *Batcher) wakeWorker() {
	select {
	case b.queued <- struct{}{}:
	default:
	}
}

func (b *batch) await(ctx context.Context, op *Op) (Entry, error) {
	select {
	case <-ctx.Done():
		return Entry{}, ctx.Err()
	case <-b.done:
	}
	if err := cmp.Or(b.err, op.Err); err != nil {
		return Entry{}, err
	}
	return op.Entry, nil
}

// Serve is one worker, and so one batch in flight. It returns when the batcher's life ends.
func (b *Batcher) Serve() {
	for {
		select {
		case <-b.life.Done():
			return
		case <-b.queued:
		}
		hasTurn := b.awaitTurn()
		if next := b.take(); next != nil {
			b.send(next)
		}
		if hasTurn {
			<-b.turn
		}
	}
}

// awaitTurn reports whether it took the turn, or gave up waiting for it.
func (b *Batcher) awaitTurn() bool {
	select {
	case b.turn <- struct{}{}:
		return true
	default:
	}
	select {
	case b.turn <- struct{}{}:
		return true
	case <-time.After(overlapAfter):
		return false
	}
}

// take returns the oldest batch, or nil if there is none.
func (b *Batcher) take() *batch {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.queue) == 1 && len(b.queue[0].ops) < yieldBelow {
		b.mu.Unlock()
		runtime.Gosched() // with nothing else to run, this returns at once
		b.mu.Lock()
	}
	if len(b.queue) == 0 {
		return nil
	}
	next := b.queue[0]
	if b.queue = slices.Delete(b.queue, 0, 1); len(b.queue) > 0 {
		b.wakeWorker()
	}
	return next
}

func (b *Batcher) send(next *batch) {
	err := b.run(next.ops)
	if err != nil {
		if b.life.Err() != nil {
			err = ErrClosed
		}
		// Those waiting fail too, or each batch of them would sit through its own timeout.
		b.failQueued(err)
	}
	if len(next.ops) == 1 {
		b.finish(next, err)
	} else {
		// Woken from here, the callers would be scheduled ahead of the next batch's own goroutines.
		go b.finish(next, err)
	}
}

func (b *Batcher) failQueued(err error) {
	b.mu.Lock()
	failed := b.queue
	b.queue = nil
	b.mu.Unlock()
	for _, queued := range failed {
		b.finish(queued, err)
	}
}

func (b *Batcher) finish(finished *batch, err error) {
	b.mu.Lock()
	for _, op := range finished.ops {
		delete(b.writing, op.Key)
	}
	b.mu.Unlock()
	finished.err = err
	close(finished.done)
}
