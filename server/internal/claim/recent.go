package claim

import (
	"encoding/binary"
	"sync/atomic"

	"github.com/onceward/onceward/server/internal/store"
)

// recentKeys remembers, roughly, the identities that this replica was asked about. It decides
// only whether a check reads first, so a wrong answer costs one round trip.
type recentKeys [1 << 18]atomic.Uint32

// add reports whether the key seems to be there already. Identities are hashes.
func (r *recentKeys) add(key store.Key) bool {
	slot, mark := binary.BigEndian.Uint32(key.ID[:])%uint32(len(r)), binary.BigEndian.Uint32(key.ID[4:])
	// Reading first keeps a repeated key's slot in every core's cache.
	return r[slot].Load() == mark || r[slot].Swap(mark) == mark
}
