package contract

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
	"github.com/onceward/onceward/server"
	"github.com/onceward/onceward/server/internal/testkit"
)

func (c *caller) storeStatus() *pb.StoreStatus {
	out, err := c.records.CountOutcomes(c.t.Context(), &pb.CountOutcomesRequest{})
	c.ok(err)
	return out.Store
}

func TestOneClientCannotLockTheOthersOut(t *testing.T) {
	testkit.Slow(t)
	onSharedStores(t, func(t *testing.T, shared func(*server.Config)) {
		const quota, responseBytes = 48 << 20, 100 << 10
		var log testkit.Output
		limited := func(cfg *server.Config) {
			cfg.QuotaBytes, cfg.Logger = quota, slog.New(slog.NewTextHandler(&log, nil))
		}
		c := connect(t, overGRPC, startReplica(t, "", shared, limited))
		greedy := c.post("standard").from("greedy")
		for n := 0; ; n++ {
			held, err := c.send(greedy.key(fmt.Sprint(n)))
			if err != nil {
				same(t, refusalOf(err).reason, "STORE_FULL")
				break
			}
			c.completes(claim{held, greedy.Api}, binary(reply(200, ""), noise(responseBytes)))
			// So small a quota could be overrun between two measurements.
			if stored := int64(n) * responseBytes; stored > quota*6/10 {
				testkit.Eventually(t, "a new measurement", func() bool { return c.storeStatus().UsedBytes > stored-quota/50 })
			}
			if n*responseBytes > quota {
				t.Fatal("one client took the whole quota")
			}
		}
		if used := c.storeStatus().UsedBytes; used < quota*3/4 {
			t.Errorf("a lone client was stopped at %d of %d bytes", used, quota)
		}

		// etcd's size wavers by a hundredth of this quota, and could fall back to where anyone may
		// claim. So small clients take it well past that.
		for n := 0; c.storeStatus().UsedBytes < quota*83/100; {
			before := c.storeStatus().UsedBytes
			for range 10 {
				n++
				c.completes(c.proceeds(c.post("standard").from(fmt.Sprint("small", n))), binary(reply(200, ""), noise(responseBytes)))
			}
			testkit.Eventually(t, "a new measurement", func() bool { return c.storeStatus().UsedBytes > before+quota/200 })
		}
		testkit.Eventually(t, "the warning", func() bool { return strings.Contains(log.String(), "the store will overflow") })
		if status := c.storeStatus(); !strings.Contains(status.Advice, "apis/standard") || time.Until(status.FullTime.AsTime()) > 0 {
			t.Errorf("the status of a full store is %v", status)
		}

		// The shares are in the store, not in a replica's memory.
		restarted := c.on(startReplica(t, "", shared, limited))
		for i, c := range []*caller{c, restarted} {
			for _, api := range []string{"standard", "reject"} {
				held, err := c.turns(refusal{reason: "STORE_FULL"}, c.post(api).from(fmt.Sprint("modest", i)))
				c.ok(err)
				c.completes(held, paid)
			}
			_, err := c.send(greedy.key("one more"))
			if !strings.HasPrefix(refusalOf(err).cause, "this client holds too much of it") {
				t.Errorf("at %d of %d bytes, the largest client got %v", c.storeStatus().UsedBytes, quota, err)
			}
			c.ok(c.replica.Shutdown(context.Background()))
		}
	})
}

func TestWrongKeysGiveTheirRoomBack(t *testing.T) {
	onSharedStores(t, func(t *testing.T, shared func(*server.Config)) {
		clock, skip := movableClock()
		c := connect(t, overGRPC, startReplica(t, "", shared, func(cfg *server.Config) { cfg.Clock = clock }))
		c.apply("capped", `apis: {ID: {policy: standard, maxRecords: 20}}`)
		for n := range 20 {
			c.completes(c.proceeds(c.post("capped").from(fmt.Sprint("wrong key ", n))), reply(401, ""))
		}
		_, err := c.send(c.post("capped"))
		same(t, refusalOf(err).reason, "STORE_FULL")
		skip(100 * time.Second)
		_, err = c.turns(refusal{reason: "STORE_FULL"}, c.post("capped"))
		c.ok(err)
	})
}

func TestUnknownOutcomesAreCountedAcrossARestart(t *testing.T) {
	testkit.Slow(t)
	onSharedStores(t, func(t *testing.T, shared func(*server.Config)) {
		c := connect(t, overGRPC, startReplica(t, "", shared))
		lapsing := c.proceeds(c.post("brief"))
		c.completes(c.proceeds(c.post("brief").key("done")), paid)
		c.ok(c.replica.Shutdown(context.Background()))
		c = c.on(startReplica(t, "", shared))
		for _, want := range []int64{1, 0} {
			testkit.Eventually(t, "the count", func() bool { return c.storeStatus().UnknownOutcomes == want })
			c.completes(lapsing, paid)
		}
	})
}
