package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
)

const (
	million      = 1_000_000
	expiringKeys = 100_000
)

var scaleTrials = []trial{{"heap", heapPerKey}, {"restart", restartWithMillion}, {"expiry", expiryUnderLoad}}

// fill starts a service and claims the first keys.
func (r *rig) fill(dir string, keys int64) (service addresses, heapBefore int64, err error) {
	if service, err = r.serve(role{Kind: "service", Dir: dir}); err != nil {
		return service, 0, err
	}
	heapBefore, heapErr := service.ask("heap")
	w, err := r.claims(service.GRPC, pipelined)
	if err == nil {
		_, err = w.drive(r.ctx, 4*manyCallers, counting(keys))
	}
	return service, heapBefore, errors.Join(err, heapErr)
}

// copyOfMillion returns a data folder with a million live keys. The first call fills one.
func (r *rig) copyOfMillion() (string, error) {
	filled, copied := filepath.Join(r.bench.dir, "million"), filepath.Join(r.dir, "million")
	if _, err := os.Stat(filled); err != nil {
		_, _, err := r.fill(filled, million)
		if r.stop(); err != nil {
			return "", err
		}
	}
	defer syscall.Sync()
	return copied, os.CopyFS(copied, os.DirFS(filled))
}

func claimsAmongMillion(r *rig) (*workload, error) {
	dir, err := r.copyOfMillion()
	if err != nil {
		return nil, err
	}
	w, err := claimsOn(role{Kind: "service", Dir: dir}, pipelined)(r)
	if err == nil {
		w.base = million
	}
	return w, err
}

func restartWithMillion(r *rig) (string, error) {
	dir, err := r.copyOfMillion()
	if err != nil {
		return "", err
	}
	began := time.Now()
	w, err := claimsOn(role{Kind: "service", Dir: dir}, pipelined)(r)
	if err != nil {
		return "", err
	}
	w.seeded, w.duplicatePercent = million, 100
	_, err = w.drive(r.ctx, 1, counting(1))
	return fmt.Sprintf("%.1f s from start to the first refused duplicate, with 1,000,000 keys", time.Since(began).Seconds()), err
}

func heapPerKey(r *rig) (string, error) {
	service, before, err := r.fill("", million)
	if err != nil {
		return "", err
	}
	after, err := service.ask("heap")
	return fmt.Sprintf("%d B live for each of 1,000,000 keys", (after-before)/million), err
}

// expiryUnderLoad compares the p99 while etcd deletes keys with that of the seconds before.
func expiryUnderLoad(r *rig) (string, error) {
	const (
		lifetime = 20 * time.Second
		usual    = 4 * time.Second
		// Collection starts a little after the window's end, and is paced.
		collected = 12 * time.Second
	)
	service, err := r.serve(role{Kind: "service"})
	if err != nil {
		return "", err
	}
	end := time.Now().Add(lifetime)
	expiring, err := r.claims(service.GRPC, pipelined, func(request *pb.CheckAndClaimRequest, _ int64) {
		request.Window = &pb.Window{Amount: int32(time.Until(end) / time.Second), Unit: pb.TimeUnit_TIME_UNIT_SECONDS}
	})
	if err != nil {
		return "", err
	}
	if _, err := expiring.drive(r.ctx, 4*manyCallers, counting(expiringKeys)); err != nil {
		return "", err
	}
	steady, err := r.claims(service.GRPC, pipelined)
	if err != nil {
		return "", err
	}
	steady.base = expiringKeys
	time.Sleep(time.Until(end) - usual)

	var from, to time.Duration
	watched := make(chan error, 1)
	go func() { from, to, err = deletions(service, usual+collected); watched <- err }()
	answers, loadErr := steady.drive(r.ctx, manyCallers, func(time.Duration, int64) bool { return len(watched) == 0 })
	if err := errors.Join(<-watched, loadErr); err != nil {
		return "", err
	}
	before, during := answers.between(time.Second, from).measurement().p99, answers.between(from, to).measurement().p99
	return fmt.Sprintf("p99 %.2f ms before, and %.2f ms (%.1fx) in the %.1f s that 100,000 keys took to go",
		millis(before), millis(during), during.Seconds()/before.Seconds(), (to - from).Seconds()), nil
}

// deletions returns when, counted from now, the expiring keys began and ceased to go.
func deletions(service addresses, patience time.Duration) (from, to time.Duration, err error) {
	for began := time.Now(); to < patience; time.Sleep(100 * time.Millisecond) {
		deleted, err := service.ask("deleted")
		if to = time.Since(began); err != nil || deleted >= expiringKeys {
			return from, to, err
		}
		if deleted == 0 {
			from = to
		}
	}
	return 0, 0, errors.New("the expired keys did not leave etcd")
}
