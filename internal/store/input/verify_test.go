//go:build unix

package input

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/test/testenv"
)

func TestFileThatAJobHasChangedIsNeverGivenToAnother(t *testing.T) {
	cache := dir.Store(t.TempDir())
	data := testenv.Dir(t, map[string]string{"x.txt": "1 2 3"})
	submit := func() string {
		tree, _ := send(t, data, cache)
		return tree
	}
	spoil := func(folder string) {
		file := filepath.Join(folder, "x.txt")
		testenv.Must(t, os.Chmod(file, 0o644))
		testenv.Must(t, os.WriteFile(file, []byte("2 4 6"), 0o644))
		// A write does this, on all but the coarsest filesystems.
		testenv.Must(t, os.Chtimes(file, time.Time{}, time.Unix(1e9, 5e8)))
	}
	tree := submit()
	first := t.TempDir()
	testenv.Must(t, Assemble(t.Context(), cache, tree, first))
	if !IsIntact(t.Context(), cache, tree, first) {
		t.Fatal("it is not intact at the start")
	}
	spoil(first)
	if IsIntact(t.Context(), cache, tree, first) {
		t.Error("an edit of the same size is missed")
	}

	second := t.TempDir()
	testenv.Must(t, Assemble(t.Context(), cache, submit(), second))
	if content, _ := os.ReadFile(filepath.Join(second, "x.txt")); string(content) != "1 2 3" {
		t.Errorf("the next run sees %q", content)
	}
	// Here nobody has looked since the edit, as when the run was killed.
	spoil(second)
	if Assemble(t.Context(), cache, submit(), t.TempDir()) == nil {
		t.Error("another tree is made from the changed file")
	}
}

func TestLinksAndProgramsKeepTheirKind(t *testing.T) {
	data := testenv.Dir(t, map[string]string{"bin/tool": "#!/bin/sh"})
	testenv.Must(t, os.Symlink("bin/tool", data+"/inside"))
	testenv.Must(t, os.Symlink("../../elsewhere", data+"/bin/outside"))
	source, err := List(data)
	testenv.Must(t, err)
	if !slices.Equal(source.Leaving, []string{"bin/outside"}) {
		t.Errorf("the links that lead out are %q", source.Leaving)
	}

	s := dir.Store(t.TempDir())
	tree, _ := send(t, data, s)
	folder := t.TempDir()
	testenv.Must(t, Assemble(t.Context(), s, tree, folder))
	info, err := os.Stat(folder + "/inside")
	if err != nil || info.Mode()&0o700 != 0o500 || !IsChecked(info.ModTime()) {
		t.Errorf("the link leads to %v, %v", info, err)
	}
}
