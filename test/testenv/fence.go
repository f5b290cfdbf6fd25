package testenv

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// fenceDepth is how far a path can climb from a Fence's folders and still be in the test's own.
const fenceDepth = 6

// A Fence has folders for code that must change nothing outside them, whatever paths it is given.
// Beside them lie a file named victim and a folder named next-door.
type Fence struct {
	t           testing.TB
	top, parent string
	folders     []string
	before      string
	climbs      int
}

// NewFence makes empty folders of these names.
func NewFence(t testing.TB, names ...string) *Fence {
	f := &Fence{t: t, top: Dir(t, nil)}
	f.parent = filepath.Join(f.top, strings.Repeat("up/", fenceDepth))
	Write(t, f.parent, map[string]string{"victim": "untouched", "next-door/victim": "untouched"})
	for _, name := range names {
		f.folders = append(f.folders, f.Path(name))
		Must(t, os.Mkdir(f.Path(name), 0o755))
	}
	f.before = f.outside()
	return f
}

// Path returns that of one of the folders.
func (f *Fence) Path(name string) string { return filepath.Join(f.parent, name) }

// Root opens one of the folders, for as long as the test lasts.
func (f *Fence) Root(name string) *os.Root {
	root, err := os.OpenRoot(f.Path(name))
	Must(f.t, err)
	f.t.Cleanup(func() { Must(f.t, root.Close()) })
	return root
}

// Near keeps a tampered path where even faulty code can harm only the test's own files.
// An absolute one starts beside the folders, and a test whose paths climb too far is skipped.
func Near[Path ~string](f *Fence, path Path) Path {
	if f.climbs += strings.Count(string(path), ".."); f.climbs > fenceDepth {
		f.t.Skip("these paths could lead out of the test's folder")
	}
	if strings.HasPrefix(string(path), "/") {
		return Path(f.parent) + path
	}
	return path
}

// Check fails the test if anything outside the folders has changed.
func (f *Fence) Check() {
	f.t.Helper()
	if now := f.outside(); now != f.before {
		f.t.Errorf("what lies outside was\n%s\nand is\n%s", f.before, now)
	}
}

func (f *Fence) outside() string {
	var listing strings.Builder
	Must(f.t, filepath.Walk(f.top, func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		if slices.Contains(f.folders, path) {
			return fs.SkipDir
		}
		fmt.Fprintln(&listing, strings.TrimPrefix(path, f.top), info.Mode(), info.Size(), info.ModTime().UnixNano())
		return nil
	}))
	return listing.String()
}
