//go:build unix

package server_test

import (
	"fmt"
	"runtime"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"golang.org/x/sync/errgroup"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
	"github.com/onceward/onceward/server"
	"github.com/onceward/onceward/server/internal/store/storetest"
)

// runRequests makes claims from 64 callers. Each is completed if it has a response size.
func runRequests(b *testing.B, client pb.CheckServiceClient, api string, count, responseSize int) {
	var started atomic.Int64
	var callers errgroup.Group
	for range 64 {
		callers.Go(func() (err error) {
			for err == nil && started.Add(1) <= int64(count) {
				var claim *pb.CheckAndClaimResponse
				if claim, err = client.CheckAndClaim(b.Context(), freshCheck(api, "")); err == nil && responseSize > 0 {
					_, err = client.Complete(b.Context(), completionOf(api, claim, orderJSON(responseSize)))
				}
			}
			return err
		})
	}
	if err := callers.Wait(); err != nil {
		b.Fatal(err)
	}
}

// footprint is the store's bytes in use once its history is gone, and this process's live heap.
func footprint(b *testing.B, etcd *storetest.Etcd, operator *clientv3.Client) (disk, heap int64) {
	// Freed pages are counted some commits later, and raft keeps its last 100 entries.
	for n := range 120 {
		put, err := operator.Put(b.Context(), "other", "")
		if err == nil && n%40 == 0 {
			_, err = operator.Compact(b.Context(), put.Header.Revision, clientv3.WithCompactPhysical())
		}
		if err != nil {
			b.Fatal(err)
		}
	}
	member, err := operator.Status(b.Context(), etcd.Endpoint)
	if err != nil {
		b.Fatal(err)
	}
	runtime.GC()
	runtime.GC() // empties the pools
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	return member.DbSizeInUse, int64(memory.HeapAlloc)
}

func BenchmarkRecordSize(b *testing.B) {
	measure := func(api string, responseSize int) func(*testing.B) {
		return func(b *testing.B) {
			etcd := storetest.StartEtcd(b, func(cfg *embed.Config) { cfg.UnsafeNoFsync, cfg.SnapshotCatchUpEntries = true, 10 })
			client, operator := startForLoad(b, onEtcd(etcd)).CheckClient(), etcd.Client()
			records := b.N
			if responseSize > 4<<10 {
				records = max(1, b.N/(responseSize>>10))
			}
			// The first round pays for what does not grow with the records.
			runRequests(b, client, api, records, responseSize)
			diskBefore, heapBefore := footprint(b, etcd, operator)
			runRequests(b, client, api, records, responseSize)
			disk, heap := footprint(b, etcd, operator)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(disk-diskBefore)/float64(records), "disk-B/record")
			b.ReportMetric(float64(heap-heapBefore)/float64(records), "heap-B/record")
		}
	}
	b.Run("reject", measure("header", 0))
	for _, size := range []int{256, 1 << 10, 4 << 10, 16 << 10} {
		b.Run(fmt.Sprintf("replay/response=%d", size), measure("replay", size))
	}
}

func processorTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// The time is that of Onceward and etcd together, with etcd's authentication on.
func BenchmarkKeysPerLease(b *testing.B) {
	measure := func(user string, keysPerLease int) func(*testing.B) {
		return func(b *testing.B) {
			_, login := startEtcdWithUsers(b, "simple")
			login.Username = user
			client := startForLoad(b, server.Config{Etcd: login, KeysPerLease: keysPerLease}).CheckClient()
			b.ResetTimer()
			before := processorTime(b)
			runRequests(b, client, "header", b.N, 0)
			b.StopTimer()
			b.ReportMetric(float64((processorTime(b)-before).Microseconds())/float64(b.N), "cpu-µs/claim")
		}
	}
	b.Run("user=root/keys=1000", measure("root", 1000))
	for _, keys := range []int{1000, 250, 128, 64, 32, 16} {
		b.Run(fmt.Sprintf("user=app/keys=%d", keys), measure("app", keys))
	}
}
