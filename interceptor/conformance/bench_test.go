package conformance

import (
	"crypto/rand"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward/server/servertest"
)

// BenchmarkAddedLatency sends one request at a time, to the unguarded route and a guarded one in
// turn, and reports their medians. The app calls the server directly, without TLS.
func BenchmarkAddedLatency(b *testing.B) {
	onceward := servertest.Start(b, policies)
	app := startApp(b, map[string]string{"ONCEWARD_ADDRESSES": "http://" + onceward.HTTPAddr(), "ONCEWARD_GRPC_ADDRESSES": onceward.GRPCAddr()})
	timed := func(b *testing.B, path, body string) time.Duration {
		request := must(http.NewRequest(http.MethodPost, app+path, strings.NewReader(body)))
		request.Header = http.Header{"Content-Type": {"application/json"}, "X-Client": {"alice"}, "Idempotency-Key": {rand.Text()}}
		start := time.Now()
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			b.Fatal(err)
		}
		defer response.Body.Close()
		if got := must(io.ReadAll(response.Body)); response.StatusCode != http.StatusCreated || string(got) != "5" {
			b.Fatalf("%s answered %d %s", path, response.StatusCode, got)
		}
		return time.Since(start)
	}
	// The first half of the requests warms up the compilers.
	median := func(times []time.Duration) float64 {
		warm := times[len(times)/2:]
		slices.Sort(warm)
		return float64(warm[len(warm)/2].Microseconds())
	}
	const small, item = `{"amount":5}`, `{"sku":"TICKET","gift":true,"note":"aisle seats"}`
	large := `{"amount":5,"items":[` + strings.Repeat(item+",", 96<<10/(len(item)+1)) + item + `]}`
	for _, trial := range []struct{ name, path, body string }{
		{"reject", "/reject", small}, {"replay", "/replay", small}, {"replay-96KiB", "/replay", large},
	} {
		b.Run(trial.name, func(b *testing.B) {
			var bare, guarded []time.Duration
			for b.Loop() {
				bare, guarded = append(bare, timed(b, "/bare", trial.body)), append(guarded, timed(b, trial.path, trial.body))
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(median(bare), "unguarded-µs")
			b.ReportMetric(median(guarded)-median(bare), "added-µs")
		})
	}
}
