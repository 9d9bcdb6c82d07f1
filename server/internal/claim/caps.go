package claim

import (
	"fmt"
	"sync"
	"time"

	"github.com/onceward/onceward/interceptor/refusal"
)

const (
	recountAtMostEvery = time.Second
	// A count walks the API's whole index, so a slow one is repeated this many times less often.
	recountRest = 20
)

// caps tracks the record counts of capped APIs.
type caps struct {
	mu    sync.Mutex
	byAPI map[string]*tally
}

// tally is the store's last count, plus this replica's claims since.
type tally struct {
	mu        sync.Mutex
	records   int64
	recountAt time.Time
}

func (c *caps) of(api string) *tally {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byAPI == nil {
		c.byAPI = map[string]*tally{}
	}
	if c.byAPI[api] == nil {
		c.byAPI[api] = &tally{}
	}
	return c.byAPI[api]
}

func (e *Engine) takePlace(api string, maxRecords int64) error { return e.admit(api, maxRecords, 1) }

func (e *Engine) hasPlace(api string, maxRecords int64) error { return e.admit(api, maxRecords, 0) }

func (e *Engine) admit(api string, maxRecords, taken int64) error {
	t := e.caps.of(api)
	t.mu.Lock()
	defer t.mu.Unlock()
	if began := time.Now(); began.After(t.recountAt) {
		records, err := e.store.Count(e.life, api)
		// A failed count keeps the old figure: the cap is about space, not about safety.
		if err == nil {
			t.records = records
		}
		t.recountAt = time.Now().Add(max(recountAtMostEvery, recountRest*min(time.Since(began), time.Second)))
	}
	if t.records >= maxRecords {
		return refusal.New(refusal.StoreFull, fmt.Sprintf("the API has reached its maxRecords of %d", maxRecords))
	}
	t.records += taken
	return nil
}
