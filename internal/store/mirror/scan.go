package mirror

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sortie/sortie/internal/lib/safefile"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/store/snapshot"
)

// A shared filesystem is slow to answer each call, and quick to answer many at once.
const (
	parallelLooks = 16
	filesPerLook  = 128
)

// Scan lists what lies below dir, less the paths for which skip, if set, is true. A folder
// that holds only such paths is left out too. With an error it still returns all that could be read.
func Scan(dir string, skip func(path string) bool) (Listing, error) {
	s := &scanner{dir: dir, skip: skip, resolved: dir, hollow: map[text.Raw]bool{}}
	if resolved, err := filepath.EvalSymlinks(dir); err == nil {
		s.resolved = resolved
	}
	s.tasks.SetLimit(parallelLooks)
	s.readFolder(".")
	_ = s.tasks.Wait() // The tasks keep their errors in s.errs.
	return s.listing(), errors.Join(s.errs...)
}

type scanner struct {
	dir string
	// resolved is dir with its links followed, which is how a job may have spelt it.
	resolved string
	skip     func(path string) bool
	tasks    errgroup.Group

	mu      sync.Mutex
	entries []Entry
	errs    []error
	// hollow holds the folders that are not empty, until something in them is seen to be listed.
	hollow map[text.Raw]bool
}

// listing returns what the scan has found, less the folders in which everything was skipped.
func (s *scanner) listing() Listing {
	for _, e := range s.entries {
		if s.hollow[e.Path] {
			continue
		}
		for parent := range Parents(e.Path) {
			delete(s.hollow, parent)
		}
	}
	slices.SortFunc(s.entries, comparePaths)
	return Listing{Entries: s.entries}.Where(func(e Entry) bool { return !s.hollow[e.Path] })
}

func (s *scanner) readFolder(folder string) {
	children, err := os.ReadDir(filepath.Join(s.dir, folder))
	s.mu.Lock()
	s.hollow[text.Raw(folder)] = len(children) > 0
	s.mu.Unlock()
	s.fail(err)
	for some := range slices.Chunk(children, filesPerLook) {
		s.spawn(func() {
			for _, child := range some {
				s.visit(path.Join(folder, child.Name()))
			}
		})
	}
}

// spawn runs a task in the background if a worker is free, and otherwise at once.
func (s *scanner) spawn(task func()) {
	started := s.tasks.TryGo(func() error {
		task()
		return nil
	})
	if !started {
		task()
	}
}

// visit lists a file, a link, or a folder and all below it. It passes over anything else.
func (s *scanner) visit(name string) {
	file := filepath.Join(s.dir, name)
	if safefile.IsTemp(path.Base(name)) {
		return
	}
	if s.skip != nil && s.skip(file) {
		return
	}

	info, err := os.Lstat(file)
	if err != nil {
		s.fail(err)
		return
	}
	e := EntryOf(text.Raw(name), info)
	switch {
	case info.Mode().Type() == fs.ModeSymlink:
		link, err := os.Readlink(file)
		if err != nil {
			s.fail(err)
			return
		}
		e.Link = text.Raw(s.portable(name, link))
	case !info.IsDir() && !info.Mode().IsRegular():
		return
	}

	s.mu.Lock()
	s.entries = append(s.entries, e)
	s.mu.Unlock()
	if e.IsDir {
		s.readFolder(name)
	}
}

func (s *scanner) fail(err error) {
	// A running job deletes files.
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.errs = append(s.errs, err)
}

// portable makes an absolute link into the scanned folder relative, so that it holds wherever that is copied.
func (s *scanner) portable(name, link string) string {
	for _, top := range []string{s.dir, s.resolved} {
		if !strings.HasPrefix(link, top+string(filepath.Separator)) {
			continue
		}
		if relative, err := filepath.Rel(filepath.Dir(filepath.Join(top, name)), link); err == nil {
			return relative
		}
	}
	return link
}

// EntryOf returns the entry of a file or a folder.
func EntryOf(name text.Raw, info fs.FileInfo) Entry {
	stamp := snapshot.StampOf(info)
	e := Entry{
		Path:     name,
		Modified: info.ModTime().UTC(),
		Changed:  time.Unix(0, stamp.Changed).UTC(),
		Mode:     info.Mode().Perm(),
		IsDir:    info.IsDir(),
		Inode:    stamp.Inode,
	}
	if info.Mode().IsRegular() {
		e.Size = info.Size()
	}
	return e
}
