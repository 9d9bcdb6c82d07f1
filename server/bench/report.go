package main

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"text/tabwriter"
	"time"
)

// results holds each scenario's rounds.
type results map[string][]measurement

// ratio compares two scenarios' medians. Higher is better for Onceward.
type ratio struct {
	name       string
	ours, peer string
	target     float64
	byLatency  bool
}

var ratios = []ratio{
	{name: "replay_inprocess", ours: "onceward/replay", peer: "fiber/first", target: 2},
	{name: "reject_inprocess", ours: "onceward/reject", peer: "fiber/first", target: 3},
	{name: "replay_remote", ours: "onceward/replay-remote", peer: "fiber/first", target: 1.5},
	{name: "duplicates", ours: "onceward/duplicates", peer: "fiber/duplicates", target: 1.2},
	{name: "claims_vs_postgres", ours: "onceward/claims", peer: "postgres/claims", target: 2},
	{name: "claims_vs_etcd", ours: "onceward/claims-unary", peer: "textbook-etcd/claims-unary", target: 3},
	{name: "lone_latency", ours: "onceward/lone", peer: "fiber/lone", target: 1.5, byLatency: true},
	{name: "million_keys", ours: "onceward/claims-million", peer: "onceward/claims", target: 0.7},
}

func (r results) printTable(out io.Writer, scenarios []scenario) {
	if len(scenarios) == 0 {
		return
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	defer table.Flush()
	fmt.Fprintln(table, "SCENARIO\tCALLERS\tMEDIAN/S\tSPREAD\tP50 MS\tP99 MS")
	for _, s := range scenarios {
		m := summarise(r[s.name])
		fmt.Fprintf(table, "%s\t%d\t%.0f\t%.0f-%.0f\t%.3f\t%.2f\n", s.name, s.callers, m.perSecond, m.slowest, m.fastest, millis(m.p50), millis(m.p99))
	}
	fmt.Fprintln(table)
}

func millis(d time.Duration) float64 { return d.Seconds() * 1000 }

func (r results) printRatios(out io.Writer, asJSON bool) error {
	reached := map[string]float64{}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, c := range ratios {
		if r[c.ours] == nil || r[c.peer] == nil {
			continue
		}
		if len(reached) == 0 {
			fmt.Fprintln(table, "RATIO\tREACHED\tTARGET\tMET")
		}
		ours, peer := summarise(r[c.ours]), summarise(r[c.peer])
		value := ours.perSecond / peer.perSecond
		if c.byLatency {
			value = peer.p50.Seconds() / ours.p50.Seconds()
		}
		reached[c.name] = math.Floor(value*100) / 100
		fmt.Fprintf(table, "%s\t%.2f\t%g\t%t\n", c.name, reached[c.name], c.target, value >= c.target)
	}
	if err := table.Flush(); err != nil || !asJSON {
		return err
	}
	return json.NewEncoder(out).Encode(map[string]map[string]float64{"ratios": reached})
}
