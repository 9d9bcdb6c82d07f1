package etcd

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	"go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/wal"
)

func newSegment(t *testing.T, dir string, sequence int) *os.File {
	t.Helper()
	if err := os.MkdirAll(datadir.ToWALDir(dir), 0o700); err != nil {
		t.Fatal(err)
	}
	file, err := os.Create(filepath.Join(datadir.ToWALDir(dir), fmt.Sprintf("%016x-%016x.wal", sequence, 0)))
	if err == nil {
		t.Cleanup(func() { _ = file.Close() })
		err = fileutil.Preallocate(file, wal.SegmentSizeBytes, true)
	}
	if err != nil {
		t.Fatal(err)
	}
	return file
}

func TestPrewritingKeepsAheadOfTheLogAndChangesNoByte(t *testing.T) {
	p := prewriter{dir: t.TempDir()}
	defer p.close()
	for sequence, size := range []int64{wal.SegmentSizeBytes, 3 << 20} {
		segment, want := newSegment(t, p.dir, sequence), make([]byte, wal.SegmentSizeBytes)
		_, _ = rand.NewChaCha8([32]byte{byte(sequence)}).Read(want[:size])
		const batch = 50_000
		for at := int64(0); at < size; at += batch {
			// etcd may append at any moment, also to the blocks that are being prewritten.
			appended := make(chan error)
			go func() {
				_, err := segment.Write(want[at:min(at+batch, size)])
				appended <- err
			}()
			p.keepAhead(batch)
			if err := <-appended; err != nil {
				t.Fatal(err)
			}
			if p.ready < at || p.ready > at+batch+2*prewriteBytes {
				t.Fatalf("segment %d: the log is at %d, and blocks are ready up to %d", sequence, at, p.ready)
			}
		}
		if got, err := os.ReadFile(segment.Name()); err != nil || !bytes.Equal(got, want) {
			t.Fatalf("segment %d has changed (%v)", sequence, err)
		}
	}
}
