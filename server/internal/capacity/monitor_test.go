package capacity

import (
	"encoding/binary"
	"log/slog"
	"math"
	"math/rand/v2"
	"regexp"
	"sync"
	"testing"
	"time"

	"github.com/onceward/onceward/server/internal/store"
	"github.com/onceward/onceward/server/internal/store/storetest"
)

func TestASampleGivesEachClientsBytes(t *testing.T) {
	records, random := storetest.Embedded(t), rand.New(rand.NewPCG(1, 2))
	want := map[Client]float64{}
	var writers sync.WaitGroup
	for client, holding := range map[Client]struct {
		api          string
		count, bytes int
	}{1: {"many", 9000, 10}, 2: {"many", 3000, 1000}, 3: {"few", 5, 100}} {
		want[client] = float64(holding.count) * float64(int64(holding.bytes)+records.Usage().RecordOverhead)
		value := append(make([]byte, holding.bytes-1), byte(client))
		for range holding.count {
			key := store.Key{API: holding.api}
			binary.BigEndian.PutUint64(key.ID[:], random.Uint64())
			writers.Go(func() {
				if _, err := records.Swap(t.Context(), key, store.Entry{}, store.Change{Value: value, KeepUntil: time.Now().Add(time.Hour)}); err != nil {
					t.Error(err)
				}
			})
		}
	}
	writers.Wait()
	m := NewMonitor(records, func(_ store.Key, value []byte) Footprint { return Footprint{Client: Client(value[len(value)-1])} }, slog.New(slog.DiscardHandler))
	m.step(t.Context())
	for client, tolerance := range map[Client]float64{1: 0.25, 2: 0.25, 3: 0} {
		if got := m.sampled.byClient[client]; math.Abs(got-want[client]) > tolerance*want[client] {
			t.Errorf("client %d holds %.0f bytes by the sample, and %.0f in truth", client, got, want[client])
		}
	}
}

func TestTheForecastFollowsRateAndWindow(t *testing.T) {
	// One record a second, each standing for 1 MB, from `since` ago until `until` ago.
	traffic := func(since, until, window time.Duration) (records []sampledRecord) {
		for age := until + time.Second; age <= min(since, window); age += time.Second {
			records = append(records, sampledRecord{Footprint{Age: age, Left: window - age}, 1e6})
		}
		return records
	}
	const day = 24 * time.Hour
	usage := store.Usage{QuotaBytes: 1250e6} // claims stop at 1,000 MB
	for name, c := range map[string]struct {
		records []sampledRecord
		fullIn  time.Duration
		peak    float64
	}{
		"a day's window":        {traffic(200*time.Second, 0, day), 800 * time.Second, 86_400e6},
		"a window that fits":    {traffic(200*time.Second, 0, 10*time.Minute), 0, 600e6},
		"a very short window":   {traffic(time.Hour, 0, 20*time.Second), 0, 20e6},
		"traffic that is over":  {traffic(time.Hour, 55*time.Minute, day), 0, 300e6},
		"too little for a rate": {traffic(5*time.Second, 0, day), 0, 5e6},
	} {
		var p projection
		p.add("pay", c.records)
		got := p.forecast(usage)
		near := func(got, want float64) bool { return math.Abs(got-want) <= 0.12*want }
		if got.Overflows != (c.fullIn > 0) || !near(got.FullIn.Seconds(), c.fullIn.Seconds()) || !near(float64(got.PeakBytes), c.peak) {
			t.Errorf("%s: got %+v", name, got)
		}
		if got.Overflows && !regexp.MustCompile(`at least 101 GiB.*apis/pay.*PostgreSQL`).MatchString(got.Advice) {
			t.Errorf("%s: the advice is %q", name, got.Advice)
		}
	}
}

type gauged struct {
	store.Records
	usage store.Usage
}

func (g *gauged) Usage() store.Usage { return g.usage }

func TestAStoreThatFillsBetweenSamplesIsFullAtOnce(t *testing.T) {
	records := &gauged{storetest.Embedded(t), store.Usage{QuotaBytes: 1 << 20, RecordOverhead: 1000}}
	for id := range byte(fewestRecords) {
		if _, err := records.Swap(t.Context(), store.Key{API: "pay", ID: [16]byte{id}}, store.Entry{}, store.Change{Value: []byte{1}, KeepUntil: time.Now().Add(time.Hour)}); err != nil {
			t.Fatal(err)
		}
	}
	m := NewMonitor(records, func(store.Key, []byte) Footprint { return Footprint{Left: 24 * time.Hour} }, slog.New(slog.DiscardHandler))
	m.step(t.Context())
	if got := m.Forecast(); !got.Overflows || got.FullIn < time.Minute {
		t.Fatalf("with room left: %+v", got)
	}
	records.usage.UsedBytes = records.usage.ClaimBytes()
	if got := m.Forecast(); !got.Overflows || got.FullIn != 0 {
		t.Errorf("when full: %+v", got)
	}
}
