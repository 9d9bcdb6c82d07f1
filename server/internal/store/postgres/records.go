package postgres

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/onceward/onceward/server/internal/store"
)

const idBytes = len(store.Key{}.ID)

func encodeKey(key store.Key) []byte {
	encoded := make([]byte, 0, len(key.API)+1+idBytes)
	return append(append(append(encoded, key.API...), '/'), key.ID[:]...)
}

func decodeKey(encoded []byte) store.Key {
	split := len(encoded) - idBytes
	return store.Key{API: string(encoded[:split-1]), ID: [idBytes]byte(encoded[split:])}
}

// Get implements store.Records.
func (s *Store) Get(ctx context.Context, key store.Key) (store.Entry, error) {
	return s.reads.Get(ctx, key)
}

// Swap implements store.Records.
func (s *Store) Swap(ctx context.Context, key store.Key, prior store.Entry, change store.Change) (store.Entry, error) {
	return s.writes.Swap(ctx, key, prior, change)
}

func (s *Store) readBatch(batch []*store.Op) error {
	// A key that many ask for is read once, and they share its value.
	places := make(map[store.Key]int, len(batch))
	keys := make([][]byte, 0, len(batch))
	for _, op := range batch {
		if _, asked := places[op.Key]; !asked {
			places[op.Key], keys = len(keys), append(keys, encodeKey(op.Key))
		}
	}
	revisions, values := make([]int64, len(keys)), make([][]byte, len(keys))
	var place, revision int64
	var value []byte
	if _, err := s.checks.transact(s.life, func(statements *pgx.Batch) {
		statements.Queue(`SELECT * FROM onceward.read($1)`, keys).Query(eachRow(func() {
			revisions[place-1], values[place-1] = revision, value
		}, &place, &revision, &value))
	}); err != nil {
		return err
	}
	for _, op := range batch {
		op.Entry = store.Entry{Value: values[places[op.Key]], Revision: revisions[places[op.Key]]}
	}
	return s.awaitDurable(s.life, s.checks, revisions...)
}

func (s *Store) writeBatch(batch []*store.Op) error {
	if s.options.OnBatch != nil {
		s.options.OnBatch(len(batch))
	}
	slices.SortFunc(batch, func(a, b *store.Op) int {
		if a.Key.API != b.Key.API {
			return strings.Compare(a.Key.API, b.Key.API)
		}
		return bytes.Compare(a.Key.ID[:], b.Key.ID[:])
	})
	n := len(batch)
	keys, values := make([][]byte, n), make([][]byte, n)
	priors, keepUntils, dues := make([]int64, n), make([]int64, n), make([]int64, n)
	for i, op := range batch {
		keys[i], priors[i], values[i] = encodeKey(op.Key), op.Entry.Revision, notNull(op.Change.Value)
		keepUntils[i] = op.Change.KeepUntil.Add(time.Second - 1).Unix()
		if !op.Change.Due.IsZero() {
			dues[i] = op.Change.Due.UnixMilli()
		}
	}
	var revision int64
	var conflicts [][]byte
	before, err := s.checks.queryRow(s.life, into(&revision, &conflicts),
		`SELECT * FROM onceward.swap($1, $2, $3, $4, $5)`, keys, priors, values, keepUntils, dues)
	if errors.Is(err, store.ErrFull) {
		s.diskFilled.Store(new(time.Now()))
	}
	if err != nil {
		return err
	}
	if len(conflicts) < n {
		s.durable.confirm(revision, before)
	}
	slices.SortFunc(conflicts, bytes.Compare)
	for i, op := range batch {
		op.Entry = store.Entry{Value: op.Change.Value, Revision: revision}
		if _, lost := slices.BinarySearchFunc(conflicts, keys[i], bytes.Compare); lost {
			op.Err = store.ErrConflict
		}
	}
	return nil
}

func notNull(value []byte) []byte {
	if value == nil {
		return []byte{}
	}
	return value
}
