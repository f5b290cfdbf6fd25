package workspace

import (
	"context"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/store/input"
	"github.com/sortie/sortie/internal/store/mirror"
	"github.com/sortie/sortie/internal/store/snapshot"
)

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
	own, given = partition(all, func(e mirror.Entry) bool { return isOwn[e.Path] })
	return own, given, err
}

// isGiven reports whether an entry is code or an input, as sortie put it there.
func (c comparison) isGiven(e mirror.Entry) bool {
	if in, isInput := c.inputAt(e.Path); isInput {
		return c.isInput(e, in)
	}
	given, listed := c.code[e.Path]
	if !listed || given.IsDir != e.IsDir || given.Link != e.Link {
		return false
	}
	if !e.IsFile() {
		return true
	}
	if e.Size != given.Size || e.IsExecutable() != given.IsExecutable() {
		return false
	}
	return c.isUnwritten(e, func() string { return given.Hash })
}

// isInput reports whether an entry is still the input's file: a link to it of either kind, or a copy.
func (c comparison) isInput(e mirror.Entry, in Input) bool {
	source := string(in.Source + e.Path[len(in.At):])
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
		// It is the cache's very file, so only its time can tell. An earlier run keeps its own, whatever is done to it.
		return in.IsOfRun || input.IsChecked(e.Modified) || e.Modified.Before(c.Modified)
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
