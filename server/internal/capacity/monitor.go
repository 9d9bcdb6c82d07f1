// Package capacity decides who gets the room that is left in the store, and forecasts when there
// will be none. It goes by a sample of the records, so all replicas see the same, also after a
// restart, and the cost does not grow with the store.
package capacity

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/onceward/onceward/interceptor/refusal"
	"github.com/onceward/onceward/server/internal/store"
)

const (
	sampleEvery = 5 * time.Second
	// Reading the store is followed by a pause at least this many times as long.
	rest        = 20
	longestRest = time.Minute
	warnEvery   = 10 * time.Minute

	// In a full store, a client may hold up to this many times the room that is left. So the more
	// it holds the sooner it is refused, and no few clients can take the last of the room.
	roomMultiple = 2
)

// Client is a short hash of a client's name. Zero is nobody.
type Client uint32

// ClientOf hashes a name.
func ClientOf(name string) Client {
	sum := sha256.Sum256([]byte(name))
	return Client(binary.BigEndian.Uint32(sum[:]))
}

// Footprint is what matters here of one record.
type Footprint struct {
	Client Client
	// Age is the time since its claim, and Left the time until it expires.
	Age, Left time.Duration
}

// Monitor watches what fills a store.
type Monitor struct {
	records     store.Records
	footprintOf func(store.Key, []byte) Footprint
	log         *slog.Logger
	warning     rate.Sometimes

	mu sync.Mutex
	// sampled is the latest sample. grown is what this replica added before it began the next one,
	// and growing what it has added since.
	sampled, grown, growing shares
	outlook                 projection
}

// shares are bytes by client.
type shares struct {
	byClient map[Client]float64
	total    float64
}

func (s *shares) add(client Client, bytes float64) {
	if s.byClient == nil {
		s.byClient = map[Client]float64{}
	}
	s.byClient[client] += bytes
	s.total += bytes
}

// NewMonitor returns a monitor, which knows nothing until it is run.
func NewMonitor(records store.Records, footprintOf func(store.Key, []byte) Footprint, log *slog.Logger) *Monitor {
	return &Monitor{records: records, footprintOf: footprintOf, log: log, warning: rate.Sometimes{Interval: warnEvery}}
}

// Grew notes a write, since a flood can fill the store between two samples.
func (m *Monitor) Grew(client Client, from, to store.Entry) {
	bytes := int64(len(to.Value) - len(from.Value))
	if from.Revision == 0 {
		bytes += m.records.Usage().RecordOverhead
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.growing.add(client, float64(max(bytes, 0)))
}

// Admit refuses a client's new claim if the store has no room for it.
func (m *Monitor) Admit(client Client) error {
	usage := m.records.Usage()
	switch {
	case usage.TakesClaims():
		return nil
	case usage.ReserveBytes() <= 0:
		return refusal.New(refusal.StoreFull, "new claims are refused until windows end or the quota is raised")
	case m.shareOf(client)*float64(usage.UsedBytes) >= roomMultiple*float64(usage.ReserveBytes()):
		return refusal.New(refusal.StoreFull, "this client holds too much of it; its new claims are refused until windows end or the quota is raised")
	}
	return nil
}

// shareOf returns a client's part of the store, or all of it while that is not known.
func (m *Monitor) shareOf(client Client) float64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	var held, total float64
	for _, part := range [...]*shares{&m.sampled, &m.grown, &m.growing} {
		held, total = held+part.byClient[client], total+part.total
	}
	if total == 0 {
		return 1
	}
	return held / total
}

// Forecast goes by the latest sample and the present size, since a store can fill between samples.
func (m *Monitor) Forecast() Forecast {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.outlook.forecast(m.records.Usage())
}

// Run samples the store until ctx ends.
func (m *Monitor) Run(ctx context.Context) {
	for pause := time.Duration(0); store.Pause(ctx, pause); {
		began := time.Now()
		m.step(ctx)
		pause = min(max(sampleEvery, rest*time.Since(began)), longestRest)
	}
}

func (m *Monitor) step(ctx context.Context) {
	m.mu.Lock()
	m.grown, m.growing = m.growing, shares{}
	m.mu.Unlock()

	var sampled shares
	var outlook projection
	err := m.sample(ctx, func(api string, records []sampledRecord) {
		for _, record := range records {
			sampled.add(record.Client, record.bytes)
		}
		outlook.add(api, records)
	})
	if err != nil {
		return // the old sample stands, and readiness reports an outage
	}
	m.mu.Lock()
	m.sampled, m.grown, m.outlook = sampled, shares{}, outlook
	m.mu.Unlock()
	if forecast := m.Forecast(); forecast.Overflows {
		m.warning.Do(func() {
			m.log.Warn("the store will overflow at the present rate", "fullIn", forecast.FullIn.String(), "advice", forecast.Advice)
		})
	}
}
