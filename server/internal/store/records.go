package store

import (
	"context"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"
)

const (
	recordsPrefix = "r/"
	// A range costs etcd a walk over its whole index.
	rangeTimeout = 30 * time.Second
	// scanGroup bounds the values that a scan holds at once.
	scanGroup = 32
)

// Key names a record.
type Key struct {
	API string
	ID  [16]byte
}

// Entry is a record as it was read. The zero Entry means that there is none.
type Entry struct {
	// Value may be shared between readers, and must not be changed.
	Value    []byte
	Revision int64
	lease    int64
}

// Change is a record to write.
type Change struct {
	Value []byte
	// KeepUntil is the earliest moment at which the record may be collected.
	KeepUntil time.Time
	// KeepsLease says that the entry being replaced was written to last until KeepUntil too.
	KeepsLease bool
}

func entryOf(found []*mvccpb.KeyValue) Entry {
	if len(found) == 0 {
		return Entry{}
	}
	return Entry{Value: found[0].Value, Revision: found[0].ModRevision, lease: found[0].Lease}
}

func (s *Store) recordKey(key Key) []byte {
	encoded := make([]byte, 0, len(s.prefix)+len(recordsPrefix)+len(key.API)+1+len(key.ID))
	encoded = append(append(append(encoded, s.prefix...), recordsPrefix...), key.API...)
	return append(append(encoded, '/'), key.ID[:]...)
}

// recordsOf is the prefix of one API's records, or of all records if api is empty.
func (s *Store) recordsOf(api string) string {
	if api == "" {
		return s.prefix + recordsPrefix
	}
	return s.prefix + recordsPrefix + api + "/"
}

// Get reads a record linearizably. It may be past its deadline and not yet collected.
func (s *Store) Get(ctx context.Context, key Key) (Entry, error) {
	return s.get(ctx, s.recordKey(key))
}

// Swap durably replaces prior and returns the new entry. After any error, ErrConflict
// included, read again: the write may have landed, or may still land while prior stands.
func (s *Store) Swap(ctx context.Context, key Key, prior Entry, change Change) (Entry, error) {
	return s.writer.swap(ctx, s.recordKey(key), prior, change)
}

// Count returns how many records an API has, or all APIs if api is empty. Expired records
// count until they are collected.
func (s *Store) Count(ctx context.Context, api string) (int64, error) {
	ctx, cancel := try(ctx, rangeTimeout)
	defer cancel()
	response, err := s.client.Get(ctx, s.recordsOf(api), clientv3.WithPrefix(), clientv3.WithCountOnly())
	if err != nil {
		return 0, err
	}
	return response.Count, nil
}

// Scan visits, in order, up to limit records of api (of all APIs if it is empty) that follow
// after, until visit returns false. It returns where to go on from, or nil at the end.
func (s *Store) Scan(ctx context.Context, api string, after *Key, limit int, visit func(Key, Entry) bool) (*Key, error) {
	keys, more, err := s.keysAfter(ctx, api, after, limit)
	if err != nil {
		return nil, err
	}
	for group := range slices.Chunk(keys, scanGroup) {
		entries := make([]Entry, len(group))
		var reads errgroup.Group
		for i, key := range group {
			reads.Go(func() (err error) {
				entries[i], err = s.Get(ctx, key)
				return err
			})
		}
		if err := reads.Wait(); err != nil {
			return nil, err
		}
		for i, key := range group {
			if entries[i].Revision != 0 && !visit(key, entries[i]) && (more || key != keys[len(keys)-1]) {
				return &key, nil
			}
		}
	}
	if more {
		return &keys[len(keys)-1], nil
	}
	return nil, nil
}

func (s *Store) keysAfter(ctx context.Context, api string, after *Key, limit int) (keys []Key, more bool, err error) {
	from := s.recordsOf(api)
	end := clientv3.GetPrefixRangeEnd(from)
	if after != nil {
		from = string(s.recordKey(*after)) + "\x00"
	}
	ctx, cancel := try(ctx, rangeTimeout)
	defer cancel()
	response, err := s.client.Get(ctx, from, clientv3.WithRange(end), clientv3.WithKeysOnly(), clientv3.WithLimit(int64(limit)))
	if err != nil {
		return nil, false, err
	}
	for _, found := range response.Kvs {
		name := found.Key[len(s.recordsOf("")):]
		if split := len(name) - len(Key{}.ID); split > 1 {
			keys = append(keys, Key{API: string(name[:split-1]), ID: [16]byte(name[split:])})
		}
	}
	return keys, response.More && len(keys) > 0, nil
}
