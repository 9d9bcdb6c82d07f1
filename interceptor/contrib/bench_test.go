package contrib_test

import (
	"crypto/rand"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onceward/onceward/server/servertest"
)

// BenchmarkAdapters times first requests in replay mode, from 64 real clients, on embedded etcd.
// An adapter's cost is added-ns/op: the time of a guarded request less that of a bare one.
func BenchmarkAdapters(b *testing.B) { benchmarkAdapters(b, nil, "") }

// BenchmarkLargeCalls is the same with an order and a receipt of about 96 KiB each.
func BenchmarkLargeCalls(b *testing.B) {
	labels, receipt := map[string]string{}, new(strings.Builder)
	for range 1600 {
		labels[rand.Text()] = rand.Text()
		fmt.Fprintf(receipt, "%s reserved for the order, 2 at 9.99; ", rand.Text())
	}
	benchmarkAdapters(b, labels, receipt.String())
}

func benchmarkAdapters(b *testing.B, labels map[string]string, padding string) {
	for _, name := range slices.Sorted(maps.Keys(adapters)) {
		b.Run(name, func(b *testing.B) {
			guarded := newApp(b, servertest.Start(b, policies), "replaying")
			guarded.padding = padding
			send := adapters[name](guarded)
			bare := load(b, adapters[name](&app{t: b, padding: padding}), labels)
			b.ResetTimer()
			b.ReportAllocs()
			b.ReportMetric(float64(load(b, send, labels)-bare)/float64(b.N), "added-ns/op")
		})
	}
}

func load(b *testing.B, send sender, labels map[string]string) time.Duration {
	var next atomic.Int64
	var callers sync.WaitGroup
	start := time.Now()
	for range 64 {
		callers.Go(func() {
			for i := next.Add(1); i <= int64(b.N); i = next.Add(1) {
				if got := send(call{key: strconv.FormatInt(i, 10), labels: labels}); got.status != http.StatusOK || got.replayed {
					b.Errorf("got %d, %v", got.status, got.reason)
					return
				}
			}
		})
	}
	callers.Wait()
	return time.Since(start)
}
