package claim

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// formatVersion is the first byte of every record. docs/storage.md gives the layout.
const formatVersion = 1

const (
	flagReplay = 1 << iota
	flagRetryAbandoned
	flagMismatch422
	flagRecovered
	flagOperationUsed
)

// ErrUnreadable marks a record that this release cannot read. It is never overwritten.
var ErrUnreadable = errors.New("the stored record is unreadable")

// Encode returns the stored form.
func (r *Record) Encode() []byte {
	var flags byte
	for bit, set := range [...]bool{r.Replay, r.RetryAbandoned, r.Mismatch422, r.Recovered, r.OperationUsed} {
		if set {
			flags |= 1 << bit
		}
	}
	out := append(make([]byte, 0, 96+len(r.ReleaseOn)+len(r.Response)), formatVersion, byte(r.State), flags)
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
	return append(append(out, r.ReleaseOn...), r.Response...)
}

// Decode reads a stored record, which the result shares memory with. No bytes give the zero Record.
func Decode(stored []byte) (Record, error) {
	var r Record
	if len(stored) == 0 {
		return r, nil
	}
	if stored[0] != formatVersion {
		return r, fmt.Errorf("%w: its format is version %d, and this release reads version %d", ErrUnreadable, stored[0], formatVersion)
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
	r.Response = in.rest
	if in.short || state < Running || state > Released || flags >= flagOperationUsed<<1 {
		return Record{}, fmt.Errorf("%w: it is damaged", ErrUnreadable)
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
