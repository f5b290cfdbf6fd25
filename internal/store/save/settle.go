package save

import (
	"path"
	"time"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/store/mirror"
)

const (
	// settleTime is how long a file must have been left alone to count as written.
	settleTime = 2 * time.Second
	// slowestWrite, in bytes a second, gives the time that a large file may take to be written over.
	slowestWrite = 10 << 20
)

// top stands for the folder that holds all the others.
const top text.Raw = "."

// A holder decides which changes must wait. A path is in the middle of a change while anything
// below it is, and whatever has changed at or below it then waits. A path that has been so for too
// long is restless, as a log is, or a folder of samples. It waits no more, and holds up nothing above it.
type holder struct {
	patience time.Duration
	since    map[text.Raw]time.Time
}

// A hold is the paths that are in the middle of a change.
type hold map[text.Raw]bool

// update takes the paths that are changing now, each with the time that it gets on top of the patience.
func (h *holder) update(changing map[text.Raw]time.Duration, now time.Time) hold {
	held, since := hold{}, map[text.Raw]time.Time{}
	for name, extra := range changing {
		for _, level := range levelsOf(name) {
			began, known := h.since[level]
			if !known {
				began = now
			}
			since[level] = began
			if now.Sub(began) >= h.patience+extra {
				break
			}
			held[level] = true
		}
	}
	h.since = since
	return held
}

// covers reports whether a change at a path must wait.
func (h hold) covers(name text.Raw) bool {
	if len(h) == 0 {
		return false
	}
	for _, level := range levelsOf(name) {
		if h[level] {
			return true
		}
	}
	return false
}

// levelsOf returns a path, the folders above it, and top.
func levelsOf(name text.Raw) []text.Raw {
	levels := []text.Raw{name}
	for parent := range mirror.Parents(name) {
		levels = append(levels, parent)
	}
	return append(levels, top)
}

func folderOf(name text.Raw) text.Raw { return text.Raw(path.Dir(string(name))) }

// An activity is when a file that differs from the saved one was seen to change.
type activity struct {
	mirror.Entry
	first, latest time.Time
}

// findChanging returns the paths that are in the middle of a change, each with the extra time that it gets.
func (s *Saver) findChanging(v view, now time.Time) map[text.Raw]time.Duration {
	changing, active := map[text.Raw]time.Duration{}, map[text.Raw]activity{}
	// One that has just been saved may be about to change again.
	for name, a := range s.active {
		if now.Sub(a.latest) < settleTime {
			active[name] = a
		}
	}
	for _, e := range v.changed {
		a, known := s.active[e.Path]
		if !known {
			a.first = now
		}
		if !known || !a.Same(e) {
			a.Entry, a.latest = e, now
		}
		active[e.Path] = a
	}
	s.active = active
	for name, a := range active {
		if now.Sub(a.latest) < settleTime {
			changing[name] = 0
		}
	}
	for _, name := range s.Writing() {
		if _, listed := v.all[name]; listed {
			changing[name] = 0
		}
	}
	for name := range changing {
		// Half of a checkpoint must not take the place of a whole one just because it is slow to write.
		if was := s.known(name); v.all[name].Size < was.Size {
			changing[name] = time.Duration(was.Size/slowestWrite) * time.Second
		}
	}
	for folder := range s.halfReplaced(v) {
		changing[folder] = 0
	}
	return changing
}

// halfReplaced finds the folders in which some files have been replaced, and others
// that were written together with them the last time have not: a new model beside the old optimizer.
func (s *Saver) halfReplaced(v view) map[text.Raw]bool {
	replaced, isChanged := map[text.Raw]mirror.Entry{}, map[text.Raw]bool{}
	for _, e := range v.changed {
		isChanged[e.Path] = true
		if was := s.known(e.Path); was.Key != "" && !hasGrown(was, e) {
			replaced[folderOf(e.Path)] = was
		}
	}
	folders := map[text.Raw]bool{}
	if len(replaced) == 0 {
		return folders
	}
	for name := range v.all {
		other, ok := replaced[folderOf(name)]
		if !ok || isChanged[name] {
			continue
		}
		// Another node's shard never changes here.
		if was := s.known(name); was.Key != "" && was.Node == other.Node && was.Modified.Sub(other.Modified).Abs() < s.Limits.MirrorInterval/2 {
			folders[folderOf(name)] = true
		}
	}
	return folders
}

// hasGrown reports whether a file seems only to have been added to.
func hasGrown(was, is mirror.Entry) bool { return was.Inode == is.Inode && was.Size < is.Size }
