package store

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
)

const (
	shortOfSpacePercent  = 60
	claimsStopPercent    = 80
	responsesStopPercent = 95

	stirEvery = time.Second

	compactCheckEvery  = time.Second
	compactAtLeastOnce = 5 * time.Minute
	// Growth of less than this part of the quota is not worth a compaction.
	compactFloorShare = 32
	compactTimeout    = 10 * time.Minute
)

// Usage is the store's size. It is zero while a cluster will not say.
type Usage struct {
	UsedBytes  int64
	FileBytes  int64
	QuotaBytes int64
	// Alarmed says that etcd refuses every write until an operator clears its NOSPACE alarm.
	Alarmed bool
}

// TakesClaims turns false early, so that running claims have room to complete.
func (u Usage) TakesClaims() bool { return !u.Alarmed && u.below(claimsStopPercent) }

// TakesResponses reports whether a completion may still store its response.
func (u Usage) TakesResponses() bool { return u.below(responsesStopPercent) }

func (u Usage) below(percent int64) bool {
	return u.QuotaBytes <= 0 || u.UsedBytes < u.QuotaBytes/100*percent
}

type gauge struct {
	latest atomic.Pointer[Usage]
	// stirred is when a commit was last caused, in Unix nanoseconds.
	stirred atomic.Int64
}

// Usage returns the latest measurement, at no cost.
func (s *Store) Usage() Usage {
	if usage := s.gauge.latest.Load(); usage != nil {
		return *usage
	}
	return Usage{}
}

func (s *Store) remeasure(ctx context.Context) {
	ctx, cancel := try(ctx, tryTimeout)
	defer cancel()
	usage, err := s.measure(ctx)
	if err != nil {
		return
	}
	switch before := s.Usage(); {
	case usage.Alarmed && !before.Alarmed:
		s.log.Error("etcd has raised its NOSPACE alarm: compact, defragment and disarm it", "fileBytes", usage.FileBytes)
	case before.TakesClaims() && !usage.TakesClaims():
		s.log.Warn("the store is full: refusing new claims", "usedBytes", usage.UsedBytes, "quotaBytes", usage.QuotaBytes)
	case !before.TakesClaims() && usage.TakesClaims():
		s.log.Info("the store has room again", "usedBytes", usage.UsedBytes, "quotaBytes", usage.QuotaBytes)
	}
	s.gauge.latest.Store(&usage)
	if !usage.below(shortOfSpacePercent) {
		s.stir(ctx)
	}
}

// stir makes etcd commit. It counts the pages that a compaction freed only some commits
// later, so a store that refuses every claim would look full for ever. An empty lease needs
// no key and no permission, and leaves no history.
func (s *Store) stir(ctx context.Context) {
	if now := time.Now().UnixNano(); time.Duration(now-s.gauge.stirred.Load()).Abs() >= stirEvery {
		s.gauge.stirred.Store(now)
		_, _ = s.client.Grant(ctx, 1) // the next one tries again
	}
}

func translate(err error) error {
	if errors.Is(err, rpctypes.ErrNoSpace) {
		return ErrFull
	}
	return err
}

// compactor frees the space of replaced and collected records. A compaction reads the whole
// store, so it waits until the store has grown by half, unless space is short.
type compactor struct {
	store     *Store
	last      time.Time
	took      time.Duration
	revision  int64
	usedAfter int64
}

func (c *compactor) due() bool {
	usage, idle := c.store.Usage(), time.Since(c.last)
	c.usedAfter = min(c.usedAfter, usage.UsedBytes)
	return usage.UsedBytes > c.usedAfter*3/2+usage.QuotaBytes/compactFloorShare ||
		idle > compactAtLeastOnce ||
		!usage.below(shortOfSpacePercent) && idle > 2*c.took
}

func (c *compactor) step(ctx context.Context) {
	if !c.due() {
		return
	}
	began := time.Now()
	compacting, cancel := try(ctx, compactTimeout)
	defer cancel()
	current, err := c.store.client.Get(compacting, c.store.prefix+catalogVersionKey)
	if err != nil || current.Header.Revision == c.revision {
		return
	}
	err = c.store.compactTo(compacting, current.Header.Revision)
	if err == nil || errors.Is(err, rpctypes.ErrCompacted) {
		c.revision = current.Header.Revision
	} else if ctx.Err() == nil {
		c.store.log.Warn("compaction failed", "error", err)
	}
	c.store.remeasure(ctx)
	c.last, c.took, c.usedAfter = time.Now(), time.Since(began), c.store.Usage().UsedBytes
}
