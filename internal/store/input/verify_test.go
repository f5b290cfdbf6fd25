//go:build unix

package input

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/test/testenv"
)

func TestFileThatAJobHasChangedIsNeverGivenToAnother(t *testing.T) {
	cache, data := dir.Store(t.TempDir()), testenv.Dir(t, map[string]string{"x.txt": "1 2 3"})
	send := func() string {
		source, err := List(data)
		testenv.Must(t, err)
		tree, _, err := source.Send(t.Context(), cache, t.TempDir(), func(int64) {})
		testenv.Must(t, err)
		return tree
	}
	spoil := func(folder string) {
		file := filepath.Join(folder, "x.txt")
		testenv.Must(t, os.Chmod(file, 0o644))
		testenv.Must(t, os.WriteFile(file, []byte("2 4 6"), 0o644))
		testenv.Must(t, os.Chtimes(file, time.Time{}, time.Unix(1e9, 5e8))) // A write does this, on all but the coarsest filesystems.
	}
	tree, first := send(), t.TempDir()
	testenv.Must(t, Assemble(t.Context(), cache, tree, first))
	if !IsIntact(t.Context(), cache, tree, first) {
		t.Fatal("it is not intact at the start")
	}
	spoil(first)
	if IsIntact(t.Context(), cache, tree, first) {
		t.Error("an edit of the same size is missed")
	}

	second := t.TempDir()
	testenv.Must(t, Assemble(t.Context(), cache, send(), second))
	if content, _ := os.ReadFile(filepath.Join(second, "x.txt")); string(content) != "1 2 3" {
		t.Errorf("the next run sees %q", content)
	}
	// Here nobody has looked since the edit, as when the run was killed.
	spoil(second)
	if Assemble(t.Context(), cache, send(), t.TempDir()) == nil {
		t.Error("another tree is made from the changed file")
	}
}
