package etcd

import (
	"bytes"
	"context"

	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/onceward/onceward/server/internal/store"
)

const recordsPrefix = "r/"

func entryOf(found []*mvccpb.KeyValue) store.Entry {
	if len(found) == 0 {
		return store.Entry{}
	}
	return store.Entry{Value: found[0].Value, Revision: found[0].ModRevision, Lease: found[0].Lease}
}

func recordKey(prefix string, key store.Key) []byte {
	return appendRecordKey(make([]byte, 0, recordKeyBytes(prefix, key)), prefix, key)
}

func recordKeyBytes(prefix string, key store.Key) int {
	return len(prefix) + len(recordsPrefix) + len(key.API) + 1 + len(key.ID)
}

func appendRecordKey(to []byte, prefix string, key store.Key) []byte {
	return appendName(append(append(to, prefix...), recordsPrefix...), key)
}

// appendName appends the part of a record's key that follows recordsPrefix.
func appendName(to []byte, key store.Key) []byte {
	return append(append(append(to, key.API...), '/'), key.ID[:]...)
}

func parseName(name []byte) (key store.Key, sound bool) {
	api, id, _ := bytes.Cut(name, []byte("/"))
	if len(api) == 0 || len(id) != len(key.ID) {
		return key, false
	}
	return store.Key{API: string(api), ID: [16]byte(id)}, true
}

// Get implements store.Records.
func (s *Store) Get(ctx context.Context, key store.Key) (store.Entry, error) {
	return s.get(ctx, key)
}

// Swap implements store.Records.
func (s *Store) Swap(ctx context.Context, key store.Key, prior store.Entry, change store.Change) (store.Entry, error) {
	return s.writes.Swap(ctx, key, prior, change)
}
