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
	// Busy trees have only just been written over. They count if other nodes write there too, whose turn may not have come.
	Busy []string `json:"busy,omitempty"`
	// Paths are files and folders that are new, and half written.
	Paths []text.Raw `json:"paths,omitempty"`
}

// leastCheckpoint tells a new file that was cut off, and is of no use, from a log that has just begun.
const leastCheckpoint = 1 << 20

// exactTimes is how far a file's time may lag behind the clock.
const exactTimes = 50 * time.Millisecond

func (s *Saver) findTears(v view, ending Ending) (t tears) {
	hasLost := map[string]bool{}
	for _, name := range v.gone {
		hasLost[treeOf(name)] = hasLost[treeOf(name)] || s.known(name).Key != ""
	}
	isInterrupted := map[string]bool{}
	for _, name := range ending.CutOff {
		was, is, tree := s.known(name), v.all[name], treeOf(name)
		isNew := was.Path == ""
		isInterrupted[tree] = isInterrupted[tree] || isNew
		switch {
		case was.Key != "" && is.Size < was.Size, isNew && hasLost[tree]:
			t.Trees = append(t.Trees, tree)
		case isNew && is.Size >= leastCheckpoint:
			t.Paths = append(t.Paths, s.newFolderOf(name))
		}
	}

	// A job that wrote after it was told to stop has caught the signal, and finished what it was doing.
	wasKilled := !ending.KilledAt.IsZero() && !slices.ContainsFunc(v.changed, func(e mirror.Entry) bool {
		return e.IsFile() && !hasGrown(s.known(e.Path), e) && e.Modified.After(ending.KilledAt.Add(exactTimes))
	})
	halfReplaced := s.halfReplaced(v)
	for _, e := range v.changed {
		was, tree := s.known(e.Path), treeOf(e.Path)
		switch {
		case was.Key == "" || hasGrown(was, e):
		case halfReplaced[folderOf(e.Path)] && (wasKilled || isInterrupted[tree]):
			t.Trees = append(t.Trees, tree)
		case wasKilled && ending.KilledAt.Sub(e.Modified) < settleTime:
			t.Busy = append(t.Busy, tree)
		}
	}
	slices.Sort(t.Trees)
	slices.Sort(t.Busy)
	t.Trees, t.Busy = slices.Compact(t.Trees), slices.Compact(t.Busy)
	return t
}

// newFolderOf returns a file's folder if that is one of several in a tree and nothing in it was ever saved, and otherwise the file.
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
	return slices.Contains(t.Trees, tree) || writers > 1 && slices.Contains(t.Busy, tree) ||
		slices.Contains(t.Paths, file) || slices.Contains(t.Paths, folderOf(file))
}
