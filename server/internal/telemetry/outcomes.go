package telemetry

import (
	"cmp"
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

var checksTotal = prometheus.NewDesc(namespace+"_checks_total",
	"Checks by outcome. With shadow=true the request ran whatever the outcome.", []string{"api", "outcome", "shadow"}, nil)

// Outcomes counts checks, for Prometheus and for CountOutcomes.
type Outcomes struct {
	mu     sync.Mutex
	apis   map[string]string
	counts map[outcome]int64
}

type outcome struct {
	api, name string
	shadow    bool
}

func (o *Outcomes) label(api string) string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.labelLocked(api)
}

func (o *Outcomes) labelLocked(api string) string {
	if o.apis == nil {
		o.apis, o.counts = map[string]string{}, map[outcome]int64{}
	}
	label, known := o.apis[api]
	if !known {
		if len(o.apis) >= maxAPILabels {
			return otherAPIs
		}
		label = strings.Clone(api) // api may be a slice of a large request
		o.apis[label] = label
	}
	return label
}

// Count records one check. api must be one that exists, or empty.
func (o *Outcomes) Count(api, name string, shadow bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	key := outcome{o.labelLocked(api), name, shadow}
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
func (o *Outcomes) Describe(descriptions chan<- *prometheus.Desc) { descriptions <- checksTotal }

// Collect implements prometheus.Collector.
func (o *Outcomes) Collect(metrics chan<- prometheus.Metric) {
	for _, c := range o.Counts() {
		metrics <- prometheus.MustNewConstMetric(checksTotal, prometheus.CounterValue, float64(c.Count),
			strings.TrimPrefix(c.Api, "apis/"), c.Outcome, strconv.FormatBool(c.Shadow))
	}
}
