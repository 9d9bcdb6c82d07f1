package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/interceptor/refusal"
)

// errTurnedAway is a refusal whose answer was not read.
var errTurnedAway = errors.New("turned away")

// flooder sends one check with a new key. The service must answer it or refuse it for its size
// or for the load.
type flooder func(ctx context.Context, key string) error

// flood has its callers ignore Retry-After, and watches the service's memory meanwhile.
func flood(callers int, connect func(*rig, addresses) (flooder, error)) func(*rig) (string, error) {
	return func(r *rig) (string, error) {
		service, err := r.serve(role{Kind: "service"})
		if err != nil {
			return "", err
		}
		send, err := connect(r, service)
		if err != nil {
			return "", err
		}
		flooding, stop := context.WithCancel(r.ctx)
		defer stop()
		group, ctx := errgroup.WithContext(flooding)
		var sent, served, refused atomic.Int64
		var early, late int64
		group.Go(func() error {
			defer stop()
			var earlyErr, lateErr error
			early, earlyErr = peakMemory(ctx, service, r.floodLength/2)
			late, lateErr = peakMemory(ctx, service, r.floodLength/2)
			return errors.Join(earlyErr, lateErr)
		})
		for range callers {
			group.Go(func() error {
				for ctx.Err() == nil {
					switch err := send(ctx, keyOf(-sent.Add(1))); {
					case ctx.Err() != nil:
					case err == nil:
						served.Add(1)
					case isRefusal(err):
						refused.Add(1)
					default:
						return err
					}
				}
				return nil
			})
		}
		if err := group.Wait(); err != nil {
			return "", err
		}
		pause, err := r.timeToResume(service)
		return fmt.Sprintf("%d callers, %d served and %d refused; peak %d MiB in the first half and %d MiB in the second; a new claim after %.0f ms",
			callers, served.Load(), refused.Load(), early>>20, late>>20, millis(pause)), err
	}
}

func isRefusal(err error) bool {
	reason := refusal.ReasonOf(err)
	return reason == refusal.Overloaded || reason == refusal.RequestTooLarge || errors.Is(err, errTurnedAway)
}

// peakMemory samples anonymous resident memory, which leaves out etcd's mapped file.
func peakMemory(ctx context.Context, of addresses, length time.Duration) (peak int64, err error) {
	for began := time.Now(); time.Since(began) < length && ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", of.Process))
		if err != nil {
			return 0, err
		}
		_, line, _ := strings.Cut(string(status), "RssAnon:")
		var kibibytes int64
		if _, err := fmt.Sscan(line, &kibibytes); err != nil {
			return 0, fmt.Errorf("read the service's memory: %w", err)
		}
		peak = max(peak, kibibytes<<10)
	}
	return peak, nil
}

func (r *rig) timeToResume(service addresses) (time.Duration, error) {
	began := time.Now()
	w, err := r.claims(service.GRPC, unary)
	if err != nil {
		return 0, err
	}
	for {
		if _, err := w.drive(r.ctx, 1, counting(1)); !isRefusal(err) || time.Since(began) > startTimeout {
			return time.Since(began), err
		}
	}
}
