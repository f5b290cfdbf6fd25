package save

import (
	"maps"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/store/mirror"
	"github.com/sortie/sortie/internal/store/workspace"
)

// merge returns the state that an attempt has reached. committed and last have each node's parts, by its number.
func merge(base State, committed, last map[int]part) State {
	isTorn := tornFiles(base, committed, last)
	parts := maps.Clone(committed)
	for node, p := range last {
		parts[node] = withoutTorn(p, committed[node], isTorn)
	}
	return apply(base, parts)
}

// tornFiles returns the test for a file whose newest version no attempt should go on from.
func tornFiles(base State, committed, last map[int]part) func(text.Raw) bool {
	writers := map[string][]int{}
	addWriters(writers, base.Listing)
	for _, parts := range []map[int]part{committed, last} {
		for _, p := range parts {
			addWriters(writers, p.Listing)
		}
	}

	// The shards of a checkpoint are of no use without those of a node that was lost, or was cut off.
	isIncomplete := func(node int) bool { return !last[node].Whole }
	return func(file text.Raw) bool {
		nodes := writers[treeOf(file)]
		for _, p := range last {
			if p.Torn.covers(file, len(nodes)) {
				return true
			}
		}
		return len(nodes) > 1 && slices.ContainsFunc(nodes, isIncomplete)
	}
}

// apply returns a base with the nodes' deletions made, and then their changes.
func apply(base State, parts map[int]part) State {
	entries := base.ByPath()
	deleted := map[text.Raw]bool{}
	for _, name := range base.Deleted {
		deleted[name] = true
	}

	changes := combine(parts)
	if len(changes) > 0 {
		// The job has gone on from the last whole save, and has done the unfinished work again.
		maps.DeleteFunc(entries, func(name text.Raw, _ mirror.Entry) bool {
			return strings.HasPrefix(string(name), workspace.Unfinished)
		})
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
		tree := treeOf(e.Path)
		if !e.IsDir && !slices.Contains(writers[tree], e.Node) {
			writers[tree] = append(writers[tree], e.Node)
		}
	}
}

// withoutTorn returns a node's last part with its torn trees as they were last committed.
// What is newer there is kept apart.
func withoutTorn(last, committed part, isTorn func(text.Raw) bool) part {
	entries := map[text.Raw]mirror.Entry{}
	for _, e := range committed.Entries {
		if isTorn(e.Path) {
			entries[e.Path] = e
		}
	}

	earlier := committed.ByPath()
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

	deletedLast := slices.DeleteFunc(slices.Clone(last.Deleted), isTorn)
	return part{
		Listing: withFoldersOf(entries, last.ByPath()),
		Deleted: slices.Concat(committed.Deleted, deletedLast),
	}
}

// holdsSomething reports whether a listing has an entry below a folder.
func holdsSomething(l mirror.Listing, folder text.Raw) bool {
	prefix := string(folder) + "/"
	at, _ := slices.BinarySearchFunc(l.Entries, prefix, func(e mirror.Entry, name string) int {
		return strings.Compare(string(e.Path), name)
	})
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
	entries := map[text.Raw]mirror.Entry{}
	owners := map[text.Raw]int{}
	keepAside := func(e mirror.Entry, node int) {
		e.Path = workspace.Aside(e.Path, node)
		entries[e.Path] = e
	}

	for _, node := range slices.Sorted(maps.Keys(parts)) {
		for _, e := range parts[node].Entries {
			other, taken := entries[e.Path]
			otherNode := owners[e.Path]
			wins := !taken || beats(e, other)
			if wins {
				entries[e.Path] = e
				owners[e.Path] = node
			}
			if !taken || isSameFile(e, other) {
				continue
			}
			if wins {
				keepAside(other, otherNode)
			} else {
				keepAside(e, node)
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
