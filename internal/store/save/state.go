// Package save keeps a job's files in a bucket, as a series of whole saves.
//
//	commits/<n>             save n: a base, and a part for each node; claimed by the leader
//	content/<attempt>/...   files, packs of small files, bases and parts; never overwritten
//	last/<attempt>/<node>   the part that a node made when the attempt ended
//
// An attempt starts from a base, which is all that earlier attempts saved. Each node uploads what it
// changes and lists that in a part, and the leader commits the parts of all nodes together. So:
//
//   - Content is stored before the part that lists it, and a part before its commit.
//   - Content is deleted only after a commit that no longer needs it.
//   - Each attempt begins by claiming the next commit, so a leader that has been replaced cannot commit again.
//
// A last part needs no leader, since the leader's machine may be the one that was lost.
package save

import (
	"maps"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/store/mirror"
	"github.com/sortie/sortie/internal/store/workspace"
)

// A State is the job's files as of one save.
type State struct {
	mirror.Listing
	// Deleted lists what the job has removed, which must not come back from the snapshot.
	Deleted []text.Raw `json:"deleted,omitempty"`
}

// FormatVersion implements store.Versioned.
func (State) FormatVersion() int { return 2 }

// A part is what one node has changed since its attempt began.
type part struct {
	mirror.Listing
	Deleted []text.Raw `json:"deleted,omitempty"`
	// Whole is set on a last part once the node has saved all that it can.
	Whole bool `json:"whole,omitempty"`
	// Torn is only in a last part.
	Torn tears `json:"torn,omitzero"`
}

// FormatVersion implements store.Versioned.
func (part) FormatVersion() int { return 2 }

// treeOf names the files that are taken to belong together with a file: all of work/ckpt for work/ckpt/100/model,
// and for work/model the files directly in work.
func treeOf(file text.Raw) string {
	names := strings.SplitN(string(workspace.Shown(file)), "/", 3)
	return strings.Join(names[:len(names)-1], "/")
}

// merge returns the state that an attempt has reached. committed and last have each node's parts, by its number.
func merge(base State, committed, last map[int]part) State {
	writers := map[string][]int{}
	addWriters(writers, base.Listing)
	for _, parts := range []map[int]part{committed, last} {
		for _, p := range parts {
			addWriters(writers, p.Listing)
		}
	}

	// The shards of a checkpoint are of no use without those of a node that was lost, or was cut off.
	isTorn := func(file text.Raw) bool {
		nodes := writers[treeOf(file)]
		for _, p := range last {
			if p.Torn.covers(file, len(nodes)) {
				return true
			}
		}
		return len(nodes) > 1 && slices.ContainsFunc(nodes, func(node int) bool { return !last[node].Whole })
	}
	parts := maps.Clone(committed)
	for node, p := range last {
		parts[node] = withoutTorn(p, committed[node], isTorn)
	}

	entries, deleted := base.ByPath(), map[text.Raw]bool{}
	for _, name := range base.Deleted {
		deleted[name] = true
	}
	changes := combine(parts)
	if len(changes) > 0 {
		// The job has gone on from the last whole save, and has done that work again.
		maps.DeleteFunc(entries, func(name text.Raw, _ mirror.Entry) bool { return strings.HasPrefix(string(name), workspace.Unfinished) })
	}
	for _, p := range parts {
		for _, name := range p.Deleted {
			deleted[name] = true
			delete(entries, name)
		}
	}
	maps.Copy(entries, changes)
	listing := mirror.ListingOf(entries).WithoutOrphans().WithFolders()
	for _, e := range listing.Entries {
		delete(deleted, e.Path)
	}
	return State{Listing: listing, Deleted: slices.Sorted(maps.Keys(deleted))}
}

// addWriters notes, for each tree, the nodes that have written in it.
func addWriters(writers map[string][]int, l mirror.Listing) {
	for _, e := range l.Entries {
		if tree := treeOf(e.Path); !e.IsDir && !slices.Contains(writers[tree], e.Node) {
			writers[tree] = append(writers[tree], e.Node)
		}
	}
}

// withoutTorn returns a node's last part with its torn trees as they were last committed. What is newer there is kept apart.
func withoutTorn(last, committed part, isTorn func(text.Raw) bool) part {
	entries, earlier := map[text.Raw]mirror.Entry{}, committed.ByPath()
	for _, e := range committed.Entries {
		if isTorn(e.Path) {
			entries[e.Path] = e
		}
	}
	for _, e := range last.Entries {
		switch {
		case e.IsDir && holdsSomething(last.Listing, e.Path):
			// It is put back below if anything in it stays.
		case !isTorn(e.Path):
			entries[e.Path] = e
		case !isSameFile(e, earlier[e.Path]):
			e.Path = workspace.Unfinished + "/" + e.Path
			entries[e.Path] = e
		}
	}
	var p part
	p.Listing = withFoldersOf(entries, last.ByPath())
	p.Deleted = slices.Concat(committed.Deleted, slices.DeleteFunc(slices.Clone(last.Deleted), isTorn))
	return p
}

// holdsSomething reports whether a listing has an entry below a folder.
func holdsSomething(l mirror.Listing, folder text.Raw) bool {
	prefix := string(folder) + "/"
	at, _ := slices.BinarySearchFunc(l.Entries, prefix, func(e mirror.Entry, name string) int { return strings.Compare(string(e.Path), name) })
	return at < len(l.Entries) && strings.HasPrefix(string(l.Entries[at].Path), prefix)
}

// withFoldersOf lists entries together with the folders above them, as those are in all.
func withFoldersOf(entries, all map[text.Raw]mirror.Entry) mirror.Listing {
	listed := maps.Clone(entries)
	for name := range entries {
		for parent := range mirror.Parents(name) {
			if all[parent].IsDir {
				listed[parent] = all[parent]
			}
		}
	}
	return mirror.ListingOf(listed)
}

// combine makes one folder of all nodes' parts. Where several have a path, the one that was written
// last gets it, as on a shared filesystem. The others are kept aside, unless they are the same.
func combine(parts map[int]part) map[text.Raw]mirror.Entry {
	entries, owners := map[text.Raw]mirror.Entry{}, map[text.Raw]int{}
	for _, node := range slices.Sorted(maps.Keys(parts)) {
		for _, e := range parts[node].Entries {
			other, taken := entries[e.Path]
			loser, losingNode := e, node
			if !taken || beats(e, other) {
				loser, losingNode = other, owners[e.Path]
				entries[e.Path], owners[e.Path] = e, node
			}
			if taken && !isSameFile(e, other) {
				loser.Path = workspace.Aside(loser.Path, losingNode)
				entries[loser.Path] = loser
			}
		}
	}
	return entries
}

// beats reports whether an entry takes a path from another. A folder does from a file, so that nothing in it is lost.
func beats(e, other mirror.Entry) bool {
	if e.IsDir != other.IsDir {
		return e.IsDir
	}
	return e.Changed.After(other.Changed)
}

func isSameFile(a, b mirror.Entry) bool {
	return a.IsDir == b.IsDir && a.Link == b.Link && a.Hash == b.Hash
}
