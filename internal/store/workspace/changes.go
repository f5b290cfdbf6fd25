package workspace

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/store/input"
	"github.com/sortie/sortie/internal/store/mirror"
	"github.com/sortie/sortie/internal/store/snapshot"
)

// Scan lists the job's folders in dir, less its caches and virtual environments.
func Scan(dir string) (mirror.Listing, error) { return mirror.Scan(dir, skipper(dir)) }

// skipper returns the function that says which paths below dir are no files of the job's.
func skipper(dir string) func(path string) bool {
	outputs := filepath.Join(dir, Outputs) + string(filepath.Separator)
	return func(path string) bool {
		if filepath.Dir(path) == dir {
			return !isTop(filepath.Base(path))
		}
		return !strings.HasPrefix(path, outputs) && mirror.IsDisposable(path)
	}
}

// A comparison tells the job's files from those that it was given.
type comparison struct {
	Given
	dir  string
	code map[text.Raw]mirror.Entry
	// trustedBefore spares reading a file whose inode last changed before this time.
	trustedBefore time.Time
}

// divide splits a scan into the job's files, with the folders that hold them, and the rest.
func (c comparison) divide(ctx context.Context, all mirror.Listing) (own, given mirror.Listing, err error) {
	var mu sync.Mutex
	isOwn := map[text.Raw]bool{}
	err = inParallel(ctx, all.Entries, func(e mirror.Entry) error {
		if isFrame(e.Path) || c.isGiven(e) {
			return nil
		}
		mu.Lock()
		defer mu.Unlock()
		isOwn[e.Path] = true
		for parent := range mirror.Parents(e.Path) {
			isOwn[parent] = true
		}
		return nil
	})
	own = all.Where(func(e mirror.Entry) bool { return isOwn[e.Path] })
	given = all.Where(func(e mirror.Entry) bool { return !isOwn[e.Path] })
	return own, given, err
}

func (c comparison) isGiven(e mirror.Entry) bool {
	if source, isInput := c.sourceOf(e.Path); isInput {
		return c.isInput(e, source)
	}
	given, listed := c.code[e.Path]
	if !listed || given.IsDir != e.IsDir || given.Link != e.Link {
		return false
	}
	if !e.IsFile() {
		return true
	}
	return e.Size == given.Size && e.IsExecutable() == given.IsExecutable() && c.isUnwritten(e, func() string { return given.Hash })
}

func (c comparison) isInput(e mirror.Entry, source string) bool {
	if string(e.Link) == source {
		return true
	}
	info, err := os.Lstat(source)
	if err != nil {
		return false
	}
	cached := mirror.EntryOf(e.Path, info)
	switch {
	case e.IsDir:
		return cached.IsDir
	case e.Link != "":
		link, _ := os.Readlink(source)
		return link == string(e.Link)
	case e.Size != cached.Size:
		return false
	case e.Inode == cached.Inode && e.Modified.Equal(cached.Modified):
		// It is the cache's very file, so only its time can tell.
		return input.IsChecked(e.Modified) || e.Modified.Before(c.Modified)
	}
	return c.isUnwritten(e, func() string { return snapshot.HashFile(source) })
}

// isUnwritten reports whether a file still has the time that sortie gave it, and the content.
// The time alone proves nothing: `cp -p` keeps it, and so may a write through a memory map.
func (c comparison) isUnwritten(e mirror.Entry, givenHash func() string) bool {
	if !e.Modified.Equal(c.Modified) {
		return false
	}
	if e.Changed.Before(c.trustedBefore) {
		return true
	}
	hash := snapshot.HashFile(filepath.Join(c.dir, string(e.Path)))
	return hash != "" && hash == givenHash()
}

// IsUntouched reports whether no file of the job's in dir was written after a time. It says no if it cannot tell before ctx ends.
func IsUntouched(ctx context.Context, dir string, since time.Time) bool {
	skip := skipper(dir)
	untouched := true
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && path != dir && skip(path) {
			if entry.IsDir() {
				return fs.SkipDir
			}
			return nil
		}
		if err == nil && entry.IsDir() && ctx.Err() == nil {
			return nil
		}
		if info, err := os.Lstat(path); err != nil || ctx.Err() != nil || info.Mode().IsRegular() && info.ModTime().After(since) {
			untouched = false
			return fs.SkipAll
		}
		return nil
	})
	return untouched
}
