// Package store keeps records and the policy catalog in etcd. It is the only package that
// knows etcd: group commit, shared leases, upkeep and the embedded member live here.
package store

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

var (
	// ErrConflict means that nothing was written, because the data changed since it was read.
	ErrConflict = errors.New("changed since it was read")
	// ErrFull means that etcd is out of space. The write may have landed all the same.
	ErrFull = errors.New("etcd is out of space")
	// ErrClosed means that the store has been closed.
	ErrClosed = errors.New("the store is closed")
)

const (
	// DefaultQuota is the embedded store's size limit, and etcd's own default.
	DefaultQuota = 2 << 30
	// DefaultPrefix keeps Onceward's keys apart from others on a shared cluster.
	DefaultPrefix = "/onceward/"

	// defaultKeysPerLease bounds how long collecting one lease blocks all writes.
	defaultKeysPerLease = 1000
	// A proposal lost in an election is never answered, so one try must not take long.
	tryTimeout = 2 * time.Second
)

// Writes to etcd make much garbage, and a small heap is then collected dozens of times a second.
// Memory that is never touched spaces that out. A higher GOGC would also multiply a large heap.
var ballast = sync.OnceValue(func() []byte { return make([]byte, 64<<20) })

// Config says where the data lives: on Cluster if it has endpoints, otherwise in DataDir.
type Config struct {
	DataDir      string
	Cluster      Cluster
	QuotaBytes   int64
	KeysPerLease int
	Logger       *slog.Logger
	// OnBatch is told the number of records in each transaction.
	OnBatch func(records int)
}

// backend is what differs between the embedded member and a cluster.
type backend struct {
	client *clientv3.Client
	prefix string
	txn    func(context.Context, *etcdserverpb.TxnRequest) (*etcdserverpb.TxnResponse, error)
	// get returns the key's entry as of some moment after it was called.
	get     func(ctx context.Context, key []byte) (Entry, error)
	measure func(context.Context) (Usage, error)
	// measureEvery is how often measure may be called.
	measureEvery time.Duration
	writers      int
	keysPerLease int
	// compactTo returns once the history before the revision is gone. Nil: never compact.
	compactTo func(ctx context.Context, revision int64) error
	close     func() error
}

// Store is an open store. Its methods are safe for concurrent use.
type Store struct {
	backend
	log    *slog.Logger
	leases *leases
	writer *writer
	gauge  gauge

	stop  context.CancelFunc
	loops sync.WaitGroup
}

// Open starts the embedded member or connects to the cluster. ctx bounds only the opening.
func Open(ctx context.Context, cfg Config) (*Store, error) {
	ballast()
	open := openEmbedded
	if len(cfg.Cluster.Endpoints) > 0 {
		open = openCluster
	}
	opened, err := open(ctx, cfg)
	if err != nil {
		return nil, err
	}
	// Not derived from ctx: etcd would read a caller's gRPC metadata as credentials.
	life, stop := context.WithCancel(context.Background())
	s := &Store{backend: opened, log: cmp.Or(cfg.Logger, slog.Default()), stop: stop}
	s.leases = newLeases(s.client, s.prefix, s.keysPerLease)
	s.writer = newWriter(life, &s.backend, s.leases, cfg.OnBatch)
	s.remeasure(life)
	for range s.writers {
		s.loops.Go(s.writer.queue.serve)
	}
	s.loops.Go(func() { every(life, s.measureEvery, s.remeasure) })
	s.loops.Go(func() { every(life, sweepEvery, s.sweep) })
	if s.compactTo != nil {
		s.loops.Go(func() {
			every(life, compactCheckEvery, (&compactor{store: s, last: time.Now(), usedAfter: s.Usage().UsedBytes}).step)
		})
	}
	return s, nil
}

// Close stops the store. Calls in flight fail.
func (s *Store) Close() error {
	s.stop()
	s.loops.Wait()
	return s.close()
}

// try bounds one request to etcd, and hides the caller's metadata from it.
func try(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeout(clientv3.WithRequireLeader(withoutValues{ctx}), timeout)
}

type withoutValues struct{ context.Context }

func (withoutValues) Value(any) any { return nil }

func every(ctx context.Context, period time.Duration, step func(context.Context)) {
	for pause(ctx, period) {
		step(ctx)
	}
}

// pause reports whether the whole period passed before ctx ended.
func pause(ctx context.Context, period time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(period):
		return true
	}
}
