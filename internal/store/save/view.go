package save

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"syscall"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/store/mirror"
	"github.com/sortie/sortie/internal/store/workspace"
)

// A view is the job's folders at one moment, and how they differ from what is known.
type view struct {
	all map[text.Raw]mirror.Entry
	// changed has the newest first.
	changed []mirror.Entry
	gone    []text.Raw
	// err says what could not be read.
	err error
}

// look scans the job's folders, and compares them with what a restore would give.
func (s *Saver) look() view {
	listing, err := workspace.Scan(s.Dir)
	v := view{all: listing.ByPath(), changed: s.findChanged(listing), err: err}
	if _, err := os.Stat(s.Dir); err != nil {
		v.err = err // This must not pass for a job that has deleted each of its files.
		return v
	}
	v.gone = s.findGone(v.all)
	return v
}

// findChanged returns the entries that differ from what is known, the newest first.
func (s *Saver) findChanged(listing mirror.Listing) []mirror.Entry {
	var changed []mirror.Entry
	for _, e := range listing.Entries {
		was := s.known(e.Path)
		// A folder with something in it goes along with that.
		if e.IsDir && (was.IsDir || holdsSomething(listing, e.Path)) {
			continue
		}
		if !e.Same(was) {
			changed = append(changed, e)
		}
	}
	slices.SortStableFunc(changed, newestFirst)
	return changed
}

// findGone returns the paths that a restore would give, and that the job has deleted.
func (s *Saver) findGone(all map[text.Raw]mirror.Entry) []text.Raw {
	var gone []text.Raw
	for _, known := range []map[text.Raw]mirror.Entry{s.given, s.saved} {
		for name := range known {
			_, isListed := all[name]
			if !isListed && s.isKnown(name) && s.isGone(name) {
				gone = append(gone, name)
			}
		}
	}
	return gone
}

func newestFirst(a, b mirror.Entry) int { return b.Changed.Compare(a.Changed) }

// isGone tells a path that was deleted from one that a scan has skipped or could not read.
func (s *Saver) isGone(name text.Raw) bool {
	_, err := os.Lstat(s.path(name))
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}
