package etcd

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime/debug"
	"sync/atomic"
	"time"

	"go.etcd.io/bbolt"
	"go.etcd.io/etcd/client/pkg/v3/types"
	"go.etcd.io/etcd/server/v3/config"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/features"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// stallTimeout is how long a starting member may go without applying anything from its log.
const stallTimeout = 15 * time.Second

var errPanicked = errors.New("its files cannot be read")

// memberConfig stands in for etcd's embed package, which would publish pprof on a host program's
// default mux. The name, URLs and token are its defaults. They only identify the member.
func memberConfig(dir string, log *zap.Logger) config.ServerConfig {
	const name = "default"
	peers := types.MustNewURLs([]string{"http://localhost:2380"})
	return config.ServerConfig{
		Name: name, DataDir: dir, Logger: log, NewCluster: true, InitialClusterToken: "etcd-cluster",
		PeerURLs: peers, InitialPeerURLsMap: types.URLsMap{name: peers}, ClientURLs: types.MustNewURLs([]string{"http://localhost:2379"}),
		// A lone member's election has no rival, and only delays start-up.
		TickMs: 20, ElectionTicks: 3, InitialElectionTickAdvance: true, PreVote: true,
		// Onceward enforces the quota itself. etcd's alarm would also stop running claims from
		// completing, and clearing it takes a defragmentation that blocks everything.
		QuotaBackendBytes: -1,
		// An entry is a whole batch, up to a megabyte, and no follower needs old ones.
		SnapshotCount: 2000, SnapshotCatchUpEntries: 10, MaxWALFiles: 2, MaxSnapFiles: 2,

		MaxTxnOps: 128, MaxRequestBytes: 1536 << 10, BackendFreelistType: bbolt.FreelistMapType,
		AuthToken: "simple", BcryptCost: 10, DowngradeCheckTime: 5 * time.Second, V2Deprecation: config.V2DeprDefault,
		WarningApplyDuration: time.Minute, WarningUnaryRequestDuration: time.Minute,
		ServerFeatureGate: features.NewDefaultServerFeatureGate(name, nil),
	}
}

// fatalHook takes over when etcd logs that it cannot go on. Nothing else that it logs is kept,
// since its warnings quote keys and values.
type fatalHook struct {
	log *slog.Logger
	// running is false while etcd reads its files, when a failure can still become an error.
	running atomic.Bool
}

func (h *fatalHook) OnWrite(entry *zapcore.CheckedEntry, fields []zapcore.Field) {
	cause := entry.Message
	for _, field := range fields {
		if field.Type == zapcore.ErrorType {
			cause += fmt.Sprint(": ", field.Interface)
		}
	}
	if !h.running.Load() {
		panic(cause)
	}
	h.log.Error("the embedded etcd cannot go on", "cause", cause)
	os.Exit(1)
}

// recovering turns a panic, or a read past the end of a mapped file, into an error.
func recovering(read func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: %v", errPanicked, cause)
		}
	}()
	return read()
}

func startMember(ctx context.Context, dir string, log *slog.Logger) (etcd *etcdserver.EtcdServer, err error) {
	hook := &fatalHook{log: log}
	err = recovering(func() (err error) {
		etcd, err = etcdserver.NewServer(memberConfig(dir, zap.New(zapcore.NewNopCore(), zap.WithFatalHook(hook), zap.WithPanicHook(hook))))
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("etcd does not start: %w", err)
	}
	hook.running.Store(true)
	etcd.Start()
	for applied := etcd.AppliedIndex(); err == nil; applied = etcd.AppliedIndex() {
		select {
		case <-etcd.ReadyNotify():
			return etcd, nil
		case <-etcd.StopNotify():
			err = errors.New("etcd stopped while starting")
		case <-ctx.Done():
			err = ctx.Err()
		case <-time.After(stallTimeout):
			if etcd.AppliedIndex() == applied {
				err = fmt.Errorf("etcd made no progress for %s: its files are damaged, or the disk has stalled", stallTimeout)
			}
		}
	}
	etcd.Stop()
	return nil, err
}
