package store_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"

	"github.com/onceward/onceward/server/internal/store"
)

// stalled is a batcher whose every batch waits for the test to give its result.
type stalled struct {
	*store.Batcher
	results chan error
	sizes   []int
	stop    context.CancelFunc
}

func newStalled(t *testing.T) *stalled {
	life, stop := context.WithCancel(t.Context())
	s := &stalled{results: make(chan error), stop: stop}
	s.Batcher = store.NewBatcher(life, func(ops []*store.Op) error {
		s.sizes = append(s.sizes, len(ops))
		select {
		case err := <-s.results:
			return err
		case <-life.Done():
			return life.Err()
		}
	})
	go s.Serve()
	return s
}

// swap starts a write, and returns once it is waiting.
func (s *stalled) swap(ctx context.Context, id byte) <-chan error {
	ended := make(chan error, 1)
	go func() {
		_, err := s.Swap(ctx, store.Key{API: "a", ID: [16]byte{id}}, store.Entry{}, store.Change{})
		ended <- err
	}()
	synctest.Wait()
	return ended
}

func wantEnded(t *testing.T, want error, writes ...<-chan error) {
	t.Helper()
	for i, ended := range writes {
		if err := <-ended; !errors.Is(err, want) {
			t.Errorf("write %d: got %v, want %v", i, err, want)
		}
	}
}

func TestWritesGatherBehindTheBatchInFlight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStalled(t)
		var writes []<-chan error
		for id := range byte(131) {
			writes = append(writes, s.swap(t.Context(), id))
		}
		for range 3 {
			s.results <- nil
		}
		wantEnded(t, nil, writes...)
		if [3]int(s.sizes) != [3]int{1, 127, 3} {
			t.Errorf("the batches held %v", s.sizes)
		}
	})
}

func TestARivalWriteConflictsOnlyOnceTheFirstHasEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStalled(t)
		leaving, leave := context.WithCancel(t.Context())
		first := s.swap(leaving, 1)
		leave()
		wantEnded(t, context.Canceled, first)
		rival := s.swap(t.Context(), 1)
		if len(rival) > 0 {
			t.Fatal("the rival was answered while the first write could still land")
		}
		s.results <- nil
		wantEnded(t, store.ErrConflict, rival)
	})
}

func TestAFailedBatchFailsThoseBehindItAndFreesTheirKeys(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, failure := newStalled(t), errors.New("no leader")
		first, second := s.swap(t.Context(), 1), s.swap(t.Context(), 2)
		s.results <- failure
		wantEnded(t, failure, first, second)
		again := s.swap(t.Context(), 2)
		s.results <- nil
		wantEnded(t, nil, again)
	})
}

func TestClosingFailsEveryWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStalled(t)
		inFlight, queued := s.swap(t.Context(), 1), s.swap(t.Context(), 2)
		s.stop()
		wantEnded(t, store.ErrClosed, inFlight, queued, s.swap(t.Context(), 3))
	})
}
