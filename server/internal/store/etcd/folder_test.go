package etcd_test

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward/server/internal/store"
	"github.com/onceward/onceward/server/internal/store/etcd"
	"github.com/onceward/onceward/server/internal/store/storetest"
	"github.com/onceward/onceward/server/internal/testkit"
)

const (
	databaseFile = "etcd/member/snap/db"
	logFile      = "etcd/member/wal/0000000000000000-0000000000000000.wal"
	// folderRecords take the log and the database past 100 KB.
	folderRecords = 200
)

func openFolder(t *testing.T, dir string) (*etcd.Store, error) {
	return etcd.Open(t.Context(), etcd.Config{DataDir: dir, Options: store.Options{Now: time.Now, Logger: slog.New(slog.DiscardHandler)}})
}

// withFolder opens a data folder for the length of use.
func withFolder(t *testing.T, dir string, use func(*etcd.Store)) {
	t.Helper()
	s, err := openFolder(t, dir)
	must(t, err)
	use(s)
	must(t, s.Close())
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func fill(t *testing.T) func(*etcd.Store) {
	return func(s *etcd.Store) {
		storetest.CreateAll(t, s, folderRecords, storetest.ForAnHour(strings.Repeat("x", 1000)))
	}
}

func overwrite(path string, at int64, content []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(content, at)
	return errors.Join(err, file.Close())
}

func wantRefused(t *testing.T, dir, want string) {
	t.Helper()
	for range 2 { // the first refusal must not clear the way for the second start
		s, err := openFolder(t, dir)
		if err == nil {
			_ = s.Close()
		}
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Fatalf("got %v, want one line with %q", err, want)
		}
	}
}

func TestADamagedFolderIsRefusedWithOneLine(t *testing.T) {
	cutTo := func(size int64) func(string) error { return func(path string) error { return os.Truncate(path, size) } }
	fillWith := func(value byte, from, size int) func(string) error {
		return func(path string) error { return overwrite(path, int64(from), bytes.Repeat([]byte{value}, size)) }
	}
	for i, c := range []struct {
		path   string
		damage func(path string) error
		want   string
	}{
		{"etcd", os.RemoveAll, "etcd: it is missing"},
		{"etcd/member", os.RemoveAll, "member: it is missing"},
		{"etcd/member/wal", os.RemoveAll, "wal: it is missing"},
		{logFile, os.Remove, "wal: it has no files"},
		{logFile, cutTo(0), "wal: it ends at entry 0"},
		{logFile, cutTo(50_001), "wal: it is cut short"},
		{logFile, fillWith(0, 50_000, 300_000), "but the database has reached"},
		{logFile, fillWith('y', 50_000, 100), "damaged"},
		{databaseFile, os.Remove, "db: it is missing"},
		{databaseFile, cutTo(0), "db: it is empty"},
		{databaseFile, cutTo(100), "damaged"},
		{databaseFile, cutTo(100_000), "db: it is cut short"},
		{databaseFile, fillWith(0, 0, 200_000), "damaged"},
		{databaseFile, fillWith(0x7f, 100_000, 100_000), "damaged"},
	} {
		t.Run(fmt.Sprint(i, " ", c.want), func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			withFolder(t, dir, fill(t))
			must(t, c.damage(filepath.Join(dir, c.path)))
			wantRefused(t, dir, c.want)
		})
	}
}

// After a crash the database lags behind the log, and so cannot show what the log has lost.
func TestACutLogIsToldFromATornWrite(t *testing.T) {
	dir := t.TempDir()
	database, log := filepath.Join(dir, databaseFile), filepath.Join(dir, logFile)
	withFolder(t, dir, fill(t))
	lagging, err := os.ReadFile(database)
	must(t, err)
	withFolder(t, dir, func(s *etcd.Store) {
		storetest.Swap(t, s, storetest.Key(folderRecords), store.Entry{}, storetest.ForAnHour(strings.Repeat("z", 100_000)))
	})
	content, err := os.ReadFile(log)
	must(t, err)
	must(t, os.WriteFile(database, lagging, 0o600))
	must(t, os.Truncate(log, int64(bytes.Index(content, []byte("zzzzzzzzzzzzzzzz"))+50_000)))
	wantRefused(t, dir, "wal: it is cut short")

	must(t, os.Truncate(log, int64(len(content))))
	withFolder(t, dir, func(s *etcd.Store) {
		if count, err := s.Count(t.Context(), ""); count != folderRecords || err != nil {
			t.Errorf("after a torn write %d records are left (%v), want %d", count, err, folderRecords)
		}
	})
	if padded, err := os.Stat(log); err != nil || padded.Size() != int64(len(content)) {
		t.Errorf("the log did not get its full size back (%v), so the next torn write would pass for a cut", err)
	}
}

func TestAFirstStartThatWasKilledStartsAgain(t *testing.T) {
	dir := t.TempDir()
	withFolder(t, dir, func(*etcd.Store) {})
	must(t, os.Remove(filepath.Join(dir, logFile)))
	must(t, os.Rename(filepath.Join(dir, "etcd"), filepath.Join(dir, "etcd.new")))
	withFolder(t, dir, fill(t))
}

func TestAFillingDiskStopsClaimsAndAFullOneStopsAStart(t *testing.T) {
	disk := os.Getenv("ONCEWARD_TEST_SMALL_DISK")
	if disk == "" {
		t.Skip("needs ONCEWARD_TEST_SMALL_DISK, an empty file system of 400 MiB that it may fill")
	}
	dir, filler := filepath.Join(disk, "data"), filepath.Join(disk, "filler")
	t.Cleanup(func() { must(t, errors.Join(os.RemoveAll(dir), os.RemoveAll(filler))) })
	fillDisk := func() {
		if err := os.WriteFile(filler, make([]byte, 400<<20), 0o600); err == nil {
			t.Fatal("the disk is too large")
		}
	}
	withFolder(t, dir, func(s *etcd.Store) {
		fill(t)(s)
		must(t, os.WriteFile(filler, make([]byte, 140<<20), 0o600))
		testkit.Eventually(t, "claims to stop", func() bool { return !s.Usage().TakesClaims() && s.Usage().TakesResponses() })
		must(t, os.WriteFile(filler, make([]byte, 220<<20), 0o600))
		testkit.Eventually(t, "responses to stop", func() bool { return !s.Usage().TakesResponses() })
		must(t, os.Remove(filler))
		testkit.Eventually(t, "claims to resume", func() bool { return s.Usage().TakesClaims() })
	})
	fillDisk()
	wantRefused(t, dir, "its disk is full")
	must(t, os.Remove(filler))
	withFolder(t, dir, func(s *etcd.Store) {
		for n, large := folderRecords, storetest.ForAnHour(strings.Repeat("x", 250<<10)); s.Usage().TakesClaims(); n++ {
			storetest.Swap(t, s, storetest.Key(n), store.Entry{}, large)
		}
		if !s.Usage().Alarmed {
			t.Error("claims stopped, but not for the disk")
		}
	})
}

func TestAStoredKeyThatIsTakenForNewAddsNothingToTheLog(t *testing.T) {
	dir := t.TempDir()
	withFolder(t, dir, fill(t))
	withFolder(t, dir, func(s *etcd.Store) {
		if _, err := s.Swap(t.Context(), storetest.Key(7), store.Entry{}, storetest.ForAnHour("a duplicate's claim")); !errors.Is(err, store.ErrConflict) {
			t.Fatalf("got %v, want a conflict", err)
		}
		storetest.Swap(t, s, storetest.Key(folderRecords+1), store.Entry{}, storetest.ForAnHour("a new claim"))
	})
	log, err := os.ReadFile(filepath.Join(dir, logFile))
	must(t, err)
	if bytes.Contains(log, []byte("a duplicate's claim")) || !bytes.Contains(log, []byte("a new claim")) {
		t.Error("want only the new claim in the log")
	}
}
