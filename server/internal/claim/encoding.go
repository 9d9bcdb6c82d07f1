package claim

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"sync"

	"github.com/onceward/onceward/server/internal/capacity"
	"github.com/onceward/onceward/server/internal/store"
)

// The format is the first byte of every record. docs/storage.md gives the layouts.
const (
	formatVersion = 2
	// uncheckedFormat ends with its response. Every later one ends with the checksum.
	uncheckedFormat = 1
)

const (
	flagReplay = 1 << iota
	flagRetryAbandoned
	flagMismatch422
	flagRecovered
	flagOperationUsed
)

var (
	// ErrUnreadable marks a record that this release cannot read. It is never overwritten.
	ErrUnreadable = errors.New("the stored record is unreadable")
	// ErrDamaged is an ErrUnreadable that no release can read.
	ErrDamaged = fmt.Errorf("%w: it is damaged", ErrUnreadable)
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	// names are pooled because all that crc32 is given escapes to the heap.
	names = sync.Pool{New: func() any { return new([96]byte) }}
)

// checksum covers the key too, so that a record is never taken for another identity's.
func checksum(key store.Key, fields []byte) uint32 {
	scratch := names.Get().(*[96]byte)
	defer names.Put(scratch)
	name := append(append(scratch[:0], key.ID[:]...), key.API...)
	return crc32.Update(crc32.Checksum(name, castagnoli), castagnoli, fields)
}

// Change returns the write that stores the record.
func (r *Record) Change(key store.Key) store.Change {
	return store.Change{Value: r.encode(key), KeepUntil: r.KeepUntil.Time(), Due: r.due()}
}

func (r *Record) encode(key store.Key) []byte {
	var flags byte
	for bit, set := range [...]bool{r.Replay, r.RetryAbandoned, r.Mismatch422, r.Recovered, r.OperationUsed} {
		if set {
			flags |= 1 << bit
		}
	}
	out := append(make([]byte, 0, 112+len(r.ReleaseOn)+len(r.Reference)+len(r.Response)), formatVersion, byte(r.State), flags)
	out = append(append(append(out, r.Secret[:]...), r.Attempt[:]...), r.OperationID[:]...)
	if r.Replay {
		out = append(out, r.Fingerprint[:]...)
	}
	for _, number := range [...]int64{
		int64(r.ClaimedAt), int64(r.WindowEnd - r.ClaimedAt), int64(r.HoldUntil - r.ClaimedAt), int64(r.KeepUntil - r.WindowEnd),
		int64(r.Hold), int64(r.Wait), r.Fence, int64(r.Status), int64(len(r.ReleaseOn)),
	} {
		out = binary.AppendVarint(out, number)
	}
	out = binary.BigEndian.AppendUint32(append(out, r.ReleaseOn...), uint32(r.Client))
	out = binary.AppendVarint(binary.AppendVarint(out, int64(r.WallOffset)), int64(len(r.Barred)))
	for _, attempt := range r.Barred {
		out = append(out, attempt[:]...)
	}
	out = append(append(binary.AppendVarint(out, int64(len(r.Reference))), r.Reference...), r.Response...)
	return binary.BigEndian.AppendUint32(out, checksum(key, out))
}

// Decode reads a stored record, which the result shares memory with. No bytes give the zero Record.
func Decode(key store.Key, stored []byte) (Record, error) {
	var r Record
	if len(stored) == 0 {
		return r, nil
	}
	format := stored[0]
	if format != uncheckedFormat {
		end := len(stored) - crc32.Size
		if end < 1 || binary.BigEndian.Uint32(stored[end:]) != checksum(key, stored[:end]) {
			return r, ErrDamaged
		}
		if format != formatVersion {
			return r, fmt.Errorf("%w: its format is version %d, and this release reads up to version %d", ErrUnreadable, format, formatVersion)
		}
		stored = stored[:end]
	}
	in := cursor{rest: stored[1:]}
	var head [2]byte
	in.fill(head[:])
	state, flags := State(head[0]), head[1]
	r.State, r.Replay, r.RetryAbandoned = state, flags&flagReplay != 0, flags&flagRetryAbandoned != 0
	r.Mismatch422, r.Recovered, r.OperationUsed = flags&flagMismatch422 != 0, flags&flagRecovered != 0, flags&flagOperationUsed != 0
	in.fill(r.Secret[:])
	in.fill(r.Attempt[:])
	in.fill(r.OperationID[:])
	if r.Replay {
		in.fill(r.Fingerprint[:])
	}
	r.ClaimedAt = Millis(in.number())
	r.WindowEnd = r.ClaimedAt + Millis(in.number())
	r.HoldUntil = r.ClaimedAt + Millis(in.number())
	r.KeepUntil = r.WindowEnd + Millis(in.number())
	r.Hold, r.Wait = Millis(in.number()), Millis(in.number())
	r.Fence, r.Status = in.number(), int(in.number())
	r.ReleaseOn = in.take(in.number())
	if format != uncheckedFormat {
		var client [4]byte
		in.fill(client[:])
		r.Client, r.WallOffset = capacity.Client(binary.BigEndian.Uint32(client[:])), Millis(in.number())
		for left := in.number(); left > 0 && !in.short; left-- {
			r.Barred = append(r.Barred, Attempt{})
			in.fill(r.Barred[len(r.Barred)-1][:])
		}
		r.Reference = string(in.take(in.number()))
	}
	r.Response = in.rest
	if in.short || state < Running || state > Released || flags >= flagOperationUsed<<1 {
		return Record{}, ErrDamaged
	}
	return r, nil
}

type cursor struct {
	rest  []byte
	short bool
}

func (c *cursor) take(n int64) []byte {
	if n < 0 || n > int64(len(c.rest)) {
		c.short = true
		return nil
	}
	taken := c.rest[:n:n]
	c.rest = c.rest[n:]
	return taken
}

func (c *cursor) fill(field []byte) { copy(field, c.take(int64(len(field)))) }

func (c *cursor) number() int64 {
	number, size := binary.Varint(c.rest)
	if size <= 0 {
		c.short = true
		return 0
	}
	c.rest = c.rest[size:]
	return number
}
