package workspace

import (
	"fmt"
	"slices"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/store/mirror"
)

// Inherit returns the files that the run p starts with, given those of an earlier run as they are shown.
// With merge, the files of every node are given to all, as they were meant to be in a run of format 1.
func Inherit(p *plan.Plan, earlier mirror.Listing, merge bool) mirror.Listing {
	var all []mirror.Entry
	lastNode := len(p.Nodes()) - 1
	for _, e := range earlier.Entries {
		e.Path = unshown(e.Path)
		e.Node = min(e.Node, lastNode) // The new run may have fewer.
		all = append(all, e)
	}

	// A node's own files come first, and then the others' in order of number. The first at a path stays.
	kept := map[text.Raw]mirror.Entry{}
	for node := range p.Folders() {
		for _, e := range all {
			if Sees(p, node, e.Path) {
				kept[e.Path] = e
			}
		}
		if merge {
			mergeInto(kept, jobFolder(p, node), all)
		}
	}
	return mirror.ListingOf(kept).WithoutOrphans().WithFolders()
}

// mergeInto adds the files of every node's folder to one of them, wherever their path is still free.
func mergeInto(kept map[text.Raw]mirror.Entry, folder string, all []mirror.Entry) {
	for _, e := range all {
		top, _, rest := split(e.Path)
		e.Path = text.Raw(folder + rest)
		if _, taken := kept[e.Path]; top == job && !taken {
			kept[e.Path] = e
		}
	}
}

// Clashes returns the shown paths at which the working folders of several nodes each have a file.
func Clashes(shown mirror.Listing) []string {
	owners := map[string]string{}
	var clashes []string
	for _, e := range shown.Entries {
		top, number, rest := split(e.Path)
		if top != Work || e.IsDir {
			continue
		}
		if owner, taken := owners[rest]; taken && owner != number {
			clashes = append(clashes, Work+rest)
		}
		owners[rest] = number
	}
	slices.Sort(clashes)
	return slices.Compact(clashes)
}

// Versions describes the files that are shown apart because several nodes wrote different ones at one path.
func Versions(p *plan.Plan, shown mirror.Listing) (described []string) {
	for _, e := range shown.Entries {
		top, number, rest := split(e.Path)
		isOwnFolder := p.Workspace == plan.PerNode && top != Outputs && top != inputs
		if number != "" && !e.IsDir && !isOwnFolder {
			described = append(described, fmt.Sprintf("%s (node %s's is in %s)", top+rest, number[1:], top+number))
		}
	}
	return described
}
