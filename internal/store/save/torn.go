package save

import (
	"slices"
	"time"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/store/mirror"
)

// tears is what a node's job was in the middle of when it was stopped. The newer files there
// are saved too, but are kept apart, on every node, so that no attempt goes on from them.
type tears struct {
	// Trees have half of a checkpoint in the place of a whole one.
	Trees []string `json:"trees,omitempty"`
	// Busy trees have only just been written over.
	// They count if other nodes write there too, whose turn may not have come.
	Busy []string `json:"busy,omitempty"`
	// Paths are files and folders that are new, and half written.
	Paths []text.Raw `json:"paths,omitempty"`
}

// leastCheckpoint tells a new file that was cut off, and is of no use, from a log that has just begun.
const leastCheckpoint = 1 << 20

// exactTimes is how far a file's time may lag behind the clock.
const exactTimes = 50 * time.Millisecond

// findTears works out what the job was in the middle of, from what it had open and from what it has changed.
func (s *Saver) findTears(v view, ending Ending) tears {
	t := s.findCutOff(v, ending.CutOff)

	// A tree is interrupted if the job was writing a new file in it.
	isInterrupted := map[string]bool{}
	for _, name := range ending.CutOff {
		if !s.isKnown(name) {
			isInterrupted[treeOf(name)] = true
		}
	}
	wasKilled := s.wasKilled(v, ending.KilledAt)
	halfReplaced := s.halfReplaced(v)
	for _, e := range v.changed {
		if was := s.known(e.Path); was.Key == "" || hasGrown(was, e) {
			continue
		}
		tree := treeOf(e.Path)
		switch {
		case halfReplaced[folderOf(e.Path)] && (wasKilled || isInterrupted[tree]):
			t.Trees = append(t.Trees, tree)
		case wasKilled && ending.KilledAt.Sub(e.Modified) < settleTime:
			t.Busy = append(t.Busy, tree)
		}
	}

	slices.Sort(t.Trees)
	slices.Sort(t.Busy)
	t.Trees = slices.Compact(t.Trees)
	t.Busy = slices.Compact(t.Busy)
	return t
}

// findCutOff returns the tears that come of the files which the job was writing when it was stopped.
func (s *Saver) findCutOff(v view, cutOff []text.Raw) tears {
	// A tree has lost something if the job has deleted a saved file in it.
	hasLost := map[string]bool{}
	for _, name := range v.gone {
		if s.known(name).Key != "" {
			hasLost[treeOf(name)] = true
		}
	}

	var t tears
	for _, name := range cutOff {
		was := s.known(name)
		size := v.all[name].Size
		tree := treeOf(name)
		isNew := !s.isKnown(name)
		hasShrunk := was.Key != "" && size < was.Size
		switch {
		case hasShrunk || (isNew && hasLost[tree]):
			t.Trees = append(t.Trees, tree)
		case isNew && size >= leastCheckpoint:
			t.Paths = append(t.Paths, s.newFolderOf(name))
		}
	}
	return t
}

// wasKilled reports whether a signal ended the job where it stood.
// A job that wrote after it was told to stop has caught the signal, and finished what it was doing.
func (s *Saver) wasKilled(v view, killedAt time.Time) bool {
	if killedAt.IsZero() {
		return false
	}
	wroteLater := slices.ContainsFunc(v.changed, func(e mirror.Entry) bool {
		return e.IsFile() && !hasGrown(s.known(e.Path), e) && e.Modified.After(killedAt.Add(exactTimes))
	})
	return !wroteLater
}

// newFolderOf returns a file's folder if that is one of several in a tree and nothing in it was ever saved.
// Otherwise it returns the file.
func (s *Saver) newFolderOf(name text.Raw) text.Raw {
	folder := folderOf(name)
	if treeOf(folder) != treeOf(name) {
		return name
	}
	for _, all := range []map[text.Raw]mirror.Entry{s.saved, s.given} {
		for other, e := range all {
			if e.IsFile() && folderOf(other) == folder {
				return name
			}
		}
	}
	return folder
}

// covers reports whether a file is torn. writers is how many nodes have written in its tree.
func (t tears) covers(file text.Raw, writers int) bool {
	tree := treeOf(file)
	if slices.Contains(t.Trees, tree) {
		return true
	}
	if writers > 1 && slices.Contains(t.Busy, tree) {
		return true
	}
	return slices.Contains(t.Paths, file) || slices.Contains(t.Paths, folderOf(file))
}
