package telemetry

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
)

const (
	// APIs past this many share one label.
	maxAPILabels = 1000
	// No API's id starts with an underscore.
	otherAPIs = "_other"
)

var (
	checksTotal = prometheus.NewDesc(namespace+"_checks_total",
		"Checks by outcome. With shadow=true the request ran whatever the outcome.", []string{"api", "outcome", "shadow"}, nil)
	abandonedTotal = prometheus.NewDesc(namespace+"_abandoned_claims_total",
		"Claims whose hold lapsed or whose owner reported an unknown outcome, and retries that took one over or were refused.", []string{"api", "how"}, nil)
)

// Abandonment is a sign of an abandoned claim.
type Abandonment string

// The first two are a claim being abandoned. The others are a retry that meets one.
const (
	Lapsed    Abandonment = "lapsed"
	Reported  Abandonment = "reported"
	TakenOver Abandonment = "taken_over"
	Refused   Abandonment = "refused"
)

// Outcomes counts by API, for Prometheus and for CountOutcomes.
type Outcomes struct {
	mu        sync.Mutex
	apis      map[string]string
	counts    map[outcome]int64
	abandoned map[abandonment]int64
}

type abandonment struct {
	api string
	how Abandonment
}

type outcome struct {
	api, name string
	shadow    bool
}

// label is called with the lock held.
func (o *Outcomes) label(api string) string {
	if o.apis == nil {
		o.apis, o.counts, o.abandoned = map[string]string{}, map[outcome]int64{}, map[abandonment]int64{}
	}
	if _, known := o.apis[api]; !known && len(o.apis) >= maxAPILabels {
		api = otherAPIs
	}
	label, known := o.apis[api]
	if !known {
		label = strings.Clone(api) // api may be a slice of a large request
		o.apis[label] = label
		// These start at zero, or increase() would miss the first abandoned claim.
		for _, how := range []Abandonment{Lapsed, Reported, TakenOver, Refused} {
			o.abandoned[abandonment{label, how}] = 0
		}
	}
	return label
}

// Abandoned counts a sign of an abandoned claim. api must be one that exists, or once did.
func (o *Outcomes) Abandoned(api string, how Abandonment) {
	o.mu.Lock()
	defer o.mu.Unlock()
	key := abandonment{o.label(api), how}
	o.abandoned[key]++
}

// Count records one check. api must be one that exists, or empty.
func (o *Outcomes) Count(api, name string, shadow bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	key := outcome{o.label(api), name, shadow}
	o.counts[key]++
}

// Counts returns the totals so far, in order.
func (o *Outcomes) Counts() []*pb.OutcomeCount {
	var counts []*pb.OutcomeCount
	o.mu.Lock()
	for key, count := range o.counts {
		if key.api != "" {
			key.api = "apis/" + key.api
		}
		counts = append(counts, &pb.OutcomeCount{Api: key.api, Outcome: key.name, Shadow: key.shadow, Count: count})
	}
	o.mu.Unlock()
	slices.SortFunc(counts, func(a, b *pb.OutcomeCount) int {
		return cmp.Or(cmp.Compare(a.Api, b.Api), cmp.Compare(a.Outcome, b.Outcome))
	})
	return counts
}

// Describe implements prometheus.Collector.
func (o *Outcomes) Describe(descriptions chan<- *prometheus.Desc) {
	descriptions <- checksTotal
	descriptions <- abandonedTotal
}

// Collect implements prometheus.Collector.
func (o *Outcomes) Collect(metrics chan<- prometheus.Metric) {
	for _, c := range o.Counts() {
		metrics <- prometheus.MustNewConstMetric(checksTotal, prometheus.CounterValue, float64(c.Count),
			strings.TrimPrefix(c.Api, "apis/"), c.Outcome, strconv.FormatBool(c.Shadow))
	}
	o.mu.Lock()
	abandoned := maps.Clone(o.abandoned)
	o.mu.Unlock()
	for key, count := range abandoned {
		if key.api != "" {
			metrics <- prometheus.MustNewConstMetric(abandonedTotal, prometheus.CounterValue, float64(count), key.api, string(key.how))
		}
	}
}
