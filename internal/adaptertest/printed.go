package adaptertest

import (
	"os"
	"path/filepath"
	"testing"
)

// WantOutput runs an example that needs a server, and checks what it prints. As
// an ordinary example it could not be skipped where the server is missing.
// t must not be parallel.
func WantOutput(t *testing.T, example func(), want string) {
	t.Helper()
	name := filepath.Join(t.TempDir(), "stdout")
	file, err := os.Create(name)
	if err != nil {
		t.Fatal(err)
	}
	stdout := os.Stdout
	os.Stdout = file
	example()
	os.Stdout = stdout
	_ = file.Close() // a fault would show below

	if got, err := os.ReadFile(name); err != nil || string(got) != want+"\n" {
		t.Errorf("the example printed %q (%v), want the line %q", got, err, want)
	}
}
