package server_test

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	pb "github.com/onceward/onceward/gen/idempotency/v1"
	"github.com/onceward/onceward/server"
	"github.com/onceward/onceward/server/internal/testkit"
	"github.com/onceward/onceward/server/servertest"
)

// duringRun starts a server with the shop's policies, and stops it once use returns.
func duringRun(t *testing.T, cfg server.Config, use func(pb.CheckServiceClient)) {
	t.Helper()
	cfg.Policies = []byte(testkit.ShopPolicies)
	s := servertest.StartConfig(t, cfg)
	use(s.CheckClient())
	if err := s.Shutdown(t.Context()); err != nil {
		t.Fatal(err)
	}
}

func eachPathUnder(t *testing.T, dir string, visit func(path string, mode fs.FileMode)) {
	t.Helper()
	err := filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil && path != dir {
			visit(path, info.Mode())
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestDataFilesArePrivateEvenInAnOpenFolder(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no permission bits")
	}
	dir := t.TempDir()
	if err := os.Chmod(dir, 0o755); err != nil {
		t.Fatal(err)
	}
	for _, dataDir := range []string{dir, filepath.Join(dir, "new", "data")} {
		duringRun(t, server.Config{DataDir: dataDir}, func(checks pb.CheckServiceClient) { testkit.Pay(t, checks, "k", "receipt") })
	}
	eachPathUnder(t, dir, func(path string, mode fs.FileMode) {
		if mode.Perm()&0o077 != 0 {
			t.Errorf("%s has the mode %s", path, mode)
		}
	})
}

func newEncryptionKey() string {
	key := make([]byte, 32)
	_, _ = rand.Read(key) // never fails
	return base64.StdEncoding.EncodeToString(key)
}

func TestEncryptionKeysRotateAndAMissingKeyNeverRunsTwice(t *testing.T) {
	dir, oldKey, newKey := t.TempDir(), newEncryptionKey(), newEncryptionKey()
	with := func(keys ...string) server.Config {
		return server.Config{DataDir: dir, EncryptionKeysFile: testkit.WriteFile(t, "keys", strings.Join(keys, "\n"))}
	}
	duringRun(t, server.Config{DataDir: dir}, func(checks pb.CheckServiceClient) { testkit.Pay(t, checks, "key-clear", "card-clear") })
	duringRun(t, with(oldKey), func(checks pb.CheckServiceClient) { testkit.Pay(t, checks, "key-old", "card-old") })
	duringRun(t, with(newKey), func(checks pb.CheckServiceClient) {
		testkit.Pay(t, checks, "key-new", "card-new")
		testkit.WantOutcome(t, checks, "payments", "key-old", "CHECK_FAILED")
	})
	duringRun(t, server.Config{DataDir: dir}, func(checks pb.CheckServiceClient) {
		testkit.WantOutcome(t, checks, "payments", "key-new", "CHECK_FAILED")
	})
	duringRun(t, with(newKey, oldKey), func(checks pb.CheckServiceClient) {
		for _, age := range []string{"clear", "old", "new"} {
			testkit.WantOutcome(t, checks, "payments", "key-"+age, "REPLAY card-"+age)
		}
	})

	onDisk := map[string]bool{}
	eachPathUnder(t, dir, func(path string, _ fs.FileMode) {
		content, _ := os.ReadFile(path) // a folder has none
		for _, text := range []string{"card-clear", "card-old", "card-new", "key-clear", "alice", "amount"} {
			if bytes.Contains(content, []byte(text)) {
				onDisk[text] = true
			}
		}
	})
	if len(onDisk) != 1 || !onDisk["card-clear"] {
		t.Errorf("want only the response from before encryption readable on disk, got %v", onDisk)
	}
}
