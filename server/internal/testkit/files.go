package testkit

import (
	"os"
	"path/filepath"
	"testing"
)

// WriteFile puts the text in a file that lasts as long as the test, and returns its path.
func WriteFile(t testing.TB, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}
