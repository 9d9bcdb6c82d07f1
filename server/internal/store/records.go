package store

import (
	"context"
	"time"
)

// Records keeps one value for each identity.
type Records interface {
	// Get reads a record linearizably. It may be past its deadline and not yet collected.
	Get(ctx context.Context, key Key) (Entry, error)
	// Swap durably replaces prior and returns the new entry. After any error, ErrConflict
	// included, read again: the write may have landed, or may still land while prior stands.
	Swap(ctx context.Context, key Key, prior Entry, change Change) (Entry, error)
	// Count returns how many records an API has, or all APIs if api is empty. Expired records
	// count until they are collected.
	Count(ctx context.Context, api string) (int64, error)
	// Scan visits up to limit records of api (of all APIs if it is empty) that follow after, until
	// visit returns false. An API's records come together, in order of id. It returns where to go
	// on from, or nil at the end.
	Scan(ctx context.Context, api string, after *Key, limit int, visit func(Key, Entry) bool) (*Key, error)
	// Usage returns the latest measurement, at no cost.
	Usage() Usage
}

// Key names a record.
type Key struct {
	API string
	ID  [16]byte
}

// Entry is a record as it was read. The zero Entry means that there is none.
type Entry struct {
	// Value may be shared between readers, and must not be changed.
	Value []byte
	// Revision is positive, and one key never has the same one twice, even after it was collected.
	Revision int64
	// Lease is what will collect the record, in a store that has leases.
	Lease int64
}

// Change is a record to write.
type Change struct {
	Value []byte
	// KeepUntil is the earliest moment at which the record may be collected.
	KeepUntil time.Time
	// KeepsLease says that the entry being replaced was written to last until KeepUntil too.
	KeepsLease bool
	// Due is when the record becomes overdue unless it is written again. Zero means never.
	Due time.Time
}

// Overdue finds the records that nobody settled in time, without reading the others.
type Overdue interface {
	// ScanOverdue visits up to limit records of any API whose latest write has a Due that has
	// passed, in order of position and following after, until visit returns false. A record may
	// be found late by a few seconds. It returns where to go on from, or nil at the end.
	ScanOverdue(ctx context.Context, after *Position, limit int, visit func(Key, Entry) bool) (*Position, error)
}

// Position orders overdue records: by Due, to the millisecond, and then by key.
type Position struct {
	Due time.Time
	Key Key
}

// Verifier is a store that can find damage which a Scan does not show.
type Verifier interface {
	// Verify reports each fault in a sentence that quotes no value.
	Verify(ctx context.Context, report func(damage string)) error
}
