package save

import (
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

// An activity is when a file that differs from the saved one was seen to change.
type activity struct {
	mirror.Entry
	first, latest time.Time
}

func (a activity) hasSettled(now time.Time) bool { return now.Sub(a.latest) >= settleTime }

// noteActivity brings s.active up to date with a view.
func (s *Saver) noteActivity(v view, now time.Time) {
	active := map[text.Raw]activity{}
	// A file that has just been saved may be about to change again.
	for name, a := range s.active {
		if !a.hasSettled(now) {
			active[name] = a
		}
	}
	for _, e := range v.changed {
		a, known := s.active[e.Path]
		if !known {
			a.first = now
		}
		if !known || !a.Same(e) {
			a.Entry = e
			a.latest = now
		}
		active[e.Path] = a
	}
	s.active = active
}

// findChanging returns the paths that are in the middle of a change, each with the extra time that it gets.
func (s *Saver) findChanging(v view, now time.Time) map[text.Raw]time.Duration {
	s.noteActivity(v, now)
	changing := map[text.Raw]time.Duration{}
	for name, a := range s.active {
		if !a.hasSettled(now) {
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
	// replaced has, for each folder, the earlier version of one of the files that were replaced in it.
	replaced := map[text.Raw]mirror.Entry{}
	isChanged := map[text.Raw]bool{}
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
		if was := s.known(name); was.Key != "" && s.wereWrittenTogether(was, other) {
			folders[folderOf(name)] = true
		}
	}
	return folders
}

// wereWrittenTogether reports whether one node wrote two files at about the same time.
// Another node's shard does not count, since it never changes here.
func (s *Saver) wereWrittenTogether(a, b mirror.Entry) bool {
	return a.Node == b.Node && a.Modified.Sub(b.Modified).Abs() < s.Limits.MirrorInterval/2
}

// hasGrown reports whether a file seems only to have been added to.
func hasGrown(was, is mirror.Entry) bool { return was.Inode == is.Inode && was.Size < is.Size }
