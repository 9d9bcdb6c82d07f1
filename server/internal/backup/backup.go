package backup

import (
	"context"
	"errors"
	"io"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/server/internal/claim"
	"github.com/onceward/onceward/server/internal/store"
)

const (
	idSize       = len(store.Key{}.ID)
	scanPage     = 50_000
	writesAtOnce = 128
	// Documents are a few kilobytes at most, so this many fit in one catalog write.
	documentsAtOnce = store.MaxCatalogChanges / 4
)

// Contents counts what a backup holds.
type Contents struct {
	// Resources are the policies, APIs and groups.
	Resources int
	// Records are those still live.
	Records int
}

// Write copies the catalog and the live records. It may run beside traffic.
func Write(ctx context.Context, from *store.Store, to io.Writer) error {
	file, err := newFileWriter(to)
	if err != nil {
		return err
	}
	documents, _, err := from.LoadCatalog(ctx)
	if err != nil {
		return err
	}
	for _, document := range documents {
		if err := file.add(item{kindDocument, []byte(document.Name), document.Value}); err != nil {
			return err
		}
	}
	for after, more := (*store.Key)(nil), true; more; more = after != nil {
		var failed error
		after, err = from.Scan(ctx, "", after, scanPage, func(key store.Key, entry store.Entry) bool {
			var record claim.Record
			if record, failed = claim.Decode(entry.Value); failed == nil && record.Live(claim.Now()) {
				failed = file.add(item{kindRecord, append(key.ID[:], key.API...), entry.Value})
			}
			return failed == nil
		})
		if err := errors.Join(err, failed); err != nil {
			return err
		}
	}
	return file.finish()
}

// Verify reads a whole backup.
func Verify(from io.Reader) (Contents, error) {
	return walk(from, func(store.Document) {}, func(store.Key, store.Change) error { return nil })
}

func walk(from io.Reader, onDocument func(store.Document), onRecord func(store.Key, store.Change) error) (held Contents, err error) {
	err = read(from, func(next item) error {
		if next.kind == kindDocument {
			held.Resources++
			onDocument(store.Document{Name: string(next.name), Value: next.value})
			return nil
		}
		record, err := claim.Decode(next.value)
		if err != nil || !record.Live(claim.Now()) {
			return err
		}
		held.Records++
		key := store.Key{API: string(next.name[idSize:]), ID: [idSize]byte(next.name)}
		return onRecord(key, store.Change{Value: next.value, KeepUntil: record.KeepUntil.Time()})
	})
	return held, err
}

// Restore loads a backup into a store with an empty catalog. The catalog goes in last, so no
// API can be checked before its records are back, and a restore that failed can be run again.
func Restore(ctx context.Context, into *store.Store, from io.Reader) (Contents, error) {
	existing, revision, err := into.LoadCatalog(ctx)
	if err != nil {
		return Contents{}, err
	}
	if len(existing) > 0 {
		return Contents{}, errors.New("the store already has policies or APIs; restore into a new data folder or etcd prefix")
	}
	var documents []store.Document
	writes, writing := errgroup.WithContext(ctx)
	writes.SetLimit(writesAtOnce)
	held, err := walk(from, func(document store.Document) { documents = append(documents, document) }, func(key store.Key, change store.Change) error {
		writes.Go(func() error {
			// A conflict is a record that an earlier try restored.
			if _, err := into.Swap(writing, key, store.Entry{}, change); !errors.Is(err, store.ErrConflict) {
				return err
			}
			return nil
		})
		return writing.Err()
	})
	if err := errors.Join(writes.Wait(), err); err != nil {
		return Contents{}, err
	}
	// In order of name APIs precede policies, and groups precede APIs. Until its policy is
	// back, an API is refused as misconfigured; it never passes.
	for group := range slices.Chunk(documents, documentsAtOnce) {
		if revision, err = into.WriteCatalog(ctx, revision, group); err != nil {
			return Contents{}, err
		}
	}
	return held, nil
}
