package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"go.etcd.io/etcd/pkg/v3/traceutil"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

func openEmbedded(ctx context.Context, cfg Config) (backend, error) {
	if cfg.DataDir == "" {
		return backend{}, errors.New("the store needs a data folder or etcd endpoints")
	}
	lock, err := lockFolder(cfg.DataDir)
	if err != nil {
		return backend{}, err
	}
	member, err := startMember(ctx, filepath.Join(cfg.DataDir, "etcd"))
	if err != nil {
		return backend{}, errors.Join(fmt.Errorf("open the data folder %s: %w", cfg.DataDir, err), lock.Unlock())
	}
	etcd, quota := member.Server, cmp.Or(cfg.QuotaBytes, DefaultQuota)
	client := v3client.New(etcd)
	return backend{
		client: client,
		txn:    etcd.Txn,
		get:    func(_ context.Context, key []byte) (Entry, error) { return readApplied(etcd, key) },
		measure: func(context.Context) (Usage, error) {
			return Usage{UsedBytes: etcd.Backend().SizeInUse(), FileBytes: etcd.Backend().Size(), QuotaBytes: quota}, nil
		},
		measureEvery: 100 * time.Millisecond,
		writers:      1,
		compact:      true,
		close: func() error {
			_ = client.Close() // always reports its own cancellation
			member.Close()
			return lock.Unlock()
		},
	}, nil
}

// lockFolder comes first because a second etcd on one folder hangs.
func lockFolder(dir string) (*flock.Flock, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("create the data folder: %w", err)
	}
	lock := flock.New(filepath.Join(dir, "lock"))
	locked, err := lock.TryLock()
	if err != nil {
		return nil, fmt.Errorf("lock the data folder: %w", err)
	}
	if !locked {
		return nil, fmt.Errorf("the data folder %s is locked by another process", dir)
	}
	return lock, nil
}

func startMember(ctx context.Context, dir string) (*embed.Etcd, error) {
	cfg := embed.NewConfig()
	cfg.Dir = dir
	cfg.ListenClientUrls, cfg.ListenPeerUrls = nil, nil
	// A lone member's election has no rival, and only delays start-up.
	cfg.TickMs, cfg.ElectionMs = 20, 200
	// Onceward enforces the quota itself. etcd's alarm would also stop running claims from
	// completing, and clearing it takes a defragmentation that blocks everything.
	cfg.QuotaBackendBytes = -1
	// An entry is a whole batch, up to a megabyte, and no follower needs old ones.
	cfg.SnapshotCount, cfg.SnapshotCatchUpEntries = 2000, 10
	cfg.MaxWalFiles, cfg.MaxSnapFiles = 2, 2
	// etcd's warnings quote keys and values; only its last words are wanted.
	cfg.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.New(zapcore.NewCore(
		zapcore.NewJSONEncoder(zap.NewProductionEncoderConfig()), os.Stderr, zap.PanicLevel)))

	member, err := embed.StartEtcd(cfg)
	if err != nil {
		return nil, err
	}
	select {
	case <-member.Server.ReadyNotify():
		return member, nil
	case <-member.Server.StopNotify():
		err = errors.New("etcd stopped while starting")
	case <-ctx.Done():
		err = ctx.Err()
	}
	member.Close()
	return nil, err
}

// readApplied skips raft and is still linearizable: the only member applies a write after
// syncing it and before acknowledging it, and is ready only once its whole log is applied.
func readApplied(etcd *etcdserver.EtcdServer, key []byte) (Entry, error) {
	select {
	case <-etcd.StoppingNotify():
		return Entry{}, ErrClosed
	default:
	}
	view := etcd.KV().Read(mvcc.SharedBufReadTxMode, traceutil.TODO())
	defer view.End()
	found, err := view.Range(context.Background(), key, nil, mvcc.RangeOptions{})
	if err != nil {
		return Entry{}, err
	}
	return entryOf(found.KVs), nil
}
