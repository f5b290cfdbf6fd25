// Package mirror keeps a folder and a prefix in a store alike.
//
// A prefix holds the files under their own names. Beside it, <prefix>.json lists
// them, along with the links and empty folders that a store cannot hold.
package mirror

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sortie/sortie/internal/atomicfile"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/text"
)

// An Entry is a file, a link or an empty folder.
type Entry struct {
	Path       text.Raw  `json:"path"`
	Size       int64     `json:"size,omitempty"`
	Modified   time.Time `json:"modified,omitzero"`
	Executable bool      `json:"executable,omitempty"`
	Link       text.Raw  `json:"link,omitempty"`
	IsDir      bool      `json:"dir,omitempty"`
	// As, if set, is the path under which Pull writes it.
	As string `json:"-"`
}

// Name is the path under which Pull writes the entry.
func (e Entry) Name() string { return cmp.Or(e.As, string(e.Path)) }

// IsFile reports whether the entry has content in the store.
func (e Entry) IsFile() bool { return !e.IsDir && e.Link == "" }

// Same reports whether two entries describe the same state of one path.
func (e Entry) Same(other Entry) bool {
	e.Modified, other.Modified = e.Modified.UTC(), other.Modified.UTC()
	return e == other
}

// A Listing says what a prefix holds. It is written after the files.
type Listing struct {
	Entries []Entry `json:"entries"`
}

// Totals counts the files and their bytes.
func (l Listing) Totals() (files int, bytes int64) {
	for _, e := range l.Entries {
		if !e.IsDir {
			files, bytes = files+1, bytes+e.Size
		}
	}
	return files, bytes
}

// ReadListing returns a prefix's listing, which is empty if none was written.
func ReadListing(ctx context.Context, s store.Store, prefix string) (Listing, error) {
	var l Listing
	if err := store.GetJSON(ctx, s, prefix+".json", &l); !errors.Is(err, fs.ErrNotExist) {
		return l, err
	}
	return l, nil
}

// WriteListing replaces a prefix's listing.
func WriteListing(ctx context.Context, s store.Store, prefix string, l Listing) error {
	return store.PutJSON(ctx, s, prefix+".json", l)
}

var caches = []string{"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".ipynb_checkpoints"}

// IsCache reports whether the folder dir is a cache or a virtual environment,
// which a job can make again and nobody wants at home.
func IsCache(dir string) bool {
	return slices.Contains(caches, filepath.Base(dir)) || IsVirtualEnv(dir)
}

// IsVirtualEnv reports whether the folder dir is a venv or a conda environment.
func IsVirtualEnv(dir string) bool {
	return slices.ContainsFunc([]string{"pyvenv.cfg", "conda-meta"}, func(marker string) bool {
		_, err := os.Lstat(filepath.Join(dir, marker))
		return err == nil
	})
}

// Scan lists a folder, less the folders for which skip, if set, is true. With an
// error it still returns all that could be read.
func Scan(dir string, skip func(dir string) bool) (Listing, error) {
	var l Listing
	var errs []error
	note := func(err error) {
		if err != nil && !errors.Is(err, fs.ErrNotExist) { // a running job deletes files
			errs = append(errs, err)
		}
	}
	var visit func(rel string)
	visit = func(rel string) {
		children, err := os.ReadDir(filepath.Join(dir, rel))
		note(err)
		if err == nil && len(children) == 0 && rel != "" {
			l.Entries = append(l.Entries, Entry{Path: text.Raw(rel), IsDir: true})
		}
		for _, child := range children {
			name := path.Join(rel, child.Name())
			switch file := filepath.Join(dir, name); {
			case child.IsDir():
				if skip == nil || !skip(file) {
					visit(name)
				}
			case child.Type() == fs.ModeSymlink:
				link, err := os.Readlink(file)
				if note(err); err == nil {
					l.Entries = append(l.Entries, Entry{Path: text.Raw(name), Link: text.Raw(portableLink(dir, file, link))})
				}
			case child.Type().IsRegular() && !atomicfile.IsTemp(child.Name()):
				info, err := child.Info()
				if note(err); err == nil {
					l.Entries = append(l.Entries, fileEntry(name, info))
				}
			}
		}
	}
	visit("")
	return l, errors.Join(errs...)
}

func fileEntry(name string, info fs.FileInfo) Entry {
	return Entry{Path: text.Raw(name), Size: info.Size(), Modified: info.ModTime().UTC(), Executable: info.Mode()&0o100 != 0}
}

// portableLink makes an absolute link into dir relative, so that it holds wherever dir is copied.
func portableLink(dir, file, link string) string {
	if strings.HasPrefix(link, dir+string(filepath.Separator)) {
		if relative, err := filepath.Rel(filepath.Dir(file), link); err == nil {
			return relative
		}
	}
	return link
}
