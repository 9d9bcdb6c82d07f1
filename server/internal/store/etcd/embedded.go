package etcd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/pkg/v3/traceutil"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
	"go.etcd.io/etcd/server/v3/storage/mvcc"

	"github.com/onceward/onceward/server/internal/store"
)

// silentTrace may be shared because it records nothing, whereas even an empty trace collects
// steps. etcd silences a trace only for the length of a step, so this is a copy made in one.
var silentTrace = func() *traceutil.Trace {
	var silent traceutil.Trace
	trace := traceutil.TODO()
	trace.StepWithFunction(func() { silent = *trace }, "")
	return &silent
}()

// member is an etcd inside this process. It has no listeners, so nothing else can reach it.
type member struct {
	etcd       *etcdserver.EtcdServer
	client     *clientv3.Client
	lock       *flock.Flock
	quota      int64
	log        *slog.Logger
	diskWasLow atomic.Bool
	prewriter  prewriter

	closing sync.RWMutex
	closed  bool
}

func openEmbedded(ctx context.Context, cfg Config) (backend, error) {
	if cfg.DataDir == "" {
		return backend{}, errors.New("the store needs a data folder or etcd endpoints")
	}
	lock, err := lockFolder(cfg.DataDir)
	if err != nil {
		return backend{}, err
	}
	etcd, err := openMember(ctx, cfg.DataDir, cfg.Logger)
	if err != nil {
		return backend{}, errors.Join(fmt.Errorf("open the data folder %s: %w", cfg.DataDir, err), lock.Unlock())
	}
	m := &member{etcd: etcd, lock: lock, log: cfg.Logger, client: v3client.New(etcd), quota: cmp.Or(cfg.QuotaBytes, DefaultQuota)}
	m.prewriter.dir = etcd.Cfg.DataDir
	return backend{
		client:       m.client,
		embedded:     true,
		txn:          etcd.Txn,
		get:          m.get,
		prepare:      m.prepare,
		measure:      m.measure,
		measureEvery: 100 * time.Millisecond,
		writers:      1,
		keysPerLease: cmp.Or(cfg.KeysPerLease, defaultKeysPerLease),
		compactTo:    m.compactTo,
		close:        m.close,
	}, nil
}

// get skips raft and is still linearizable: the only member applies a write after syncing
// it and before acknowledging it, and is ready only once its whole log is applied.
func (m *member) get(_ context.Context, key store.Key) (store.Entry, error) {
	m.closing.RLock()
	defer m.closing.RUnlock()
	if m.closed {
		return store.Entry{}, store.ErrClosed
	}
	view := m.etcd.KV().Read(mvcc.SharedBufReadTxMode, silentTrace)
	defer view.End()
	found, err := view.Range(context.Background(), recordKey("", key), nil, mvcc.RangeOptions{})
	if err != nil {
		return store.Entry{}, err
	}
	return entryOf(found.KVs), nil
}

// prepare keeps duplicates out of raft: it fails the writes that took a stored key for a new one.
// Between batches these reads cost little, since they do not contend with etcd's writing.
func (m *member) prepare(batch []*store.Op) ([]*store.Op, error) {
	wanted, bytes := make([]*store.Op, 0, len(batch)), 0
	for _, op := range batch {
		if op.Entry.Revision == 0 {
			stored, err := m.get(context.Background(), op.Key)
			if err != nil {
				return nil, err
			}
			if stored.Revision != 0 {
				op.Err = store.ErrConflict
				continue
			}
		}
		wanted, bytes = append(wanted, op), bytes+len(op.Change.Value)
	}
	m.prewriter.keepAhead(bytes)
	return wanted, nil
}

// compactTo polls because etcd's own wait ignores ctx, and touches the file after a stop.
func (m *member) compactTo(ctx context.Context, revision int64) error {
	if _, err := m.client.Compact(ctx, revision); err != nil {
		return err
	}
	for store.Pause(ctx, 50*time.Millisecond) {
		view := m.etcd.Backend().ReadTx()
		view.RLock()
		finished, _ := mvcc.UnsafeReadFinishedCompact(view)
		view.RUnlock()
		if finished >= revision {
			return nil
		}
	}
	return ctx.Err()
}

func (m *member) close() error {
	m.closing.Lock()
	m.closed = true
	m.closing.Unlock()
	_ = m.client.Close() // always reports its own cancellation
	m.etcd.Stop()
	m.prewriter.close()
	return m.lock.Unlock()
}
