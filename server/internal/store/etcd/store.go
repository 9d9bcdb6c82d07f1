// Package etcd is the default store: an embedded etcd member, or a cluster that replicas share.
package etcd

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/onceward/onceward/server/internal/store"
)

const (
	// DefaultQuota is the embedded store's size limit, and etcd's own default.
	DefaultQuota = 2 << 30
	// DefaultPrefix keeps Onceward's keys apart from others on a shared cluster.
	DefaultPrefix = "/onceward/"

	// defaultKeysPerLease bounds how long collecting one lease blocks all writes.
	defaultKeysPerLease = 1000
	// A proposal lost in an election is never answered, so one try must not take long.
	tryTimeout   = 2 * time.Second
	rangeTimeout = 30 * time.Second
)

var errNoTime = errors.New("the store's time is not known")

// Config says where the data lives: on Cluster if it has endpoints, otherwise in DataDir.
type Config struct {
	store.Options
	DataDir      string
	Cluster      Cluster
	KeysPerLease int
}

// backend is what differs between the embedded member and a cluster.
type backend struct {
	client   *clientv3.Client
	prefix   string
	embedded bool
	txn      func(context.Context, *etcdserverpb.TxnRequest) (*etcdserverpb.TxnResponse, error)
	// get returns the key's entry as of some moment after it was called.
	get func(ctx context.Context, key store.Key) (store.Entry, error)
	// prepare, if set, sees each batch of writes first, and returns those that are still to be sent.
	prepare func(batch []*store.Op) ([]*store.Op, error)
	measure func(context.Context) (store.Usage, error)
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
	now    func() time.Time
	writes *store.Batcher
	apis   knownAPIs
	// indexed counts the index keys that this replica has written.
	indexed atomic.Int64
	store.Gauge
	// stirred is when a commit was last caused, in Unix nanoseconds.
	stirred atomic.Int64
	// sizeHidden says that the cluster refused the last measurement.
	sizeHidden atomic.Bool

	stop  context.CancelFunc
	loops sync.WaitGroup
}

// Open starts the embedded member or connects to the cluster. ctx bounds only the opening.
func Open(ctx context.Context, cfg Config) (*Store, error) {
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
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
	s := &Store{backend: opened, log: cfg.Logger, now: cfg.Now, stop: stop}
	s.leases = newLeases(s.client, s.prefix, s.keysPerLease, s.now)
	markers := newMarkerKeys(s.prefix)
	s.writes = store.NewBatcher(life, s.pacedOnAFillingDisk(life, (&writer{life: life, backend: &s.backend, leases: s.leases, markers: markers, onBatch: cfg.OnBatch}).commit))
	s.remeasure(life)
	for range s.writers {
		s.loops.Go(s.writes.Serve)
	}
	s.loops.Go(func() { store.Every(life, s.measureEvery, s.remeasure) })
	s.loops.Go(func() { s.leases.grantSpares(life) })
	s.loops.Go(func() { store.Every(life, sweepEvery, s.sweep) })
	s.loops.Go(func() { store.Every(life, indexEvery, (&indexer{etcd: s, markers: markers}).step) })
	if cfg.DueOf != nil {
		s.loops.Go(func() { s.indexEarlierRecords(life, cfg.DueOf) })
	}
	if s.compactTo != nil {
		s.loops.Go(func() {
			store.Every(life, compactCheckEvery, (&compactor{etcd: s, last: time.Now(), usedAfter: s.Usage().UsedBytes}).step)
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
	ctx, cancel := context.WithTimeout(withoutValues{ctx}, timeout)
	return clientv3.WithRequireLeader(ctx), cancel
}

// list reads one range.
func (s *Store) list(ctx context.Context, from string, options ...clientv3.OpOption) (*clientv3.GetResponse, error) {
	ctx, cancel := try(ctx, rangeTimeout)
	defer cancel()
	return s.client.Get(ctx, from, options...)
}

type withoutValues struct{ context.Context }

func (withoutValues) Value(any) any { return nil }

// AfterFunc spares a derived context the goroutine that would otherwise watch this one.
func (c withoutValues) AfterFunc(f func()) (stop func() bool) { return context.AfterFunc(c.Context, f) }
