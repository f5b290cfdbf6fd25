package workspace

import (
	"slices"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/store/mirror"
)

// Inherit returns the files that the run p starts with, given those of an earlier run as they are shown.
// With merge, the files of every node are given to all, as they were meant to be in a run of format 1.
func Inherit(p *plan.Plan, earlier mirror.Listing, merge bool) mirror.Listing {
	kept := map[text.Raw]mirror.Entry{}
	var all []mirror.Entry
	lastNode := len(p.Nodes()) - 1
	for _, e := range earlier.Entries {
		e.Path = unshown(e.Path)
		e.Node = min(e.Node, lastNode) // The new run may have fewer.
		all = append(all, e)
	}
	for node := range p.Folders() {
		// A node's own files come first, and then the others' in order of number. The first at a path stays.
		for _, e := range all {
			if Sees(p, node, e.Path) {
				kept[e.Path] = e
			}
		}
		for _, e := range all {
			top, _, rest := split(e.Path)
			e.Path = text.Raw(jobFolder(p, node) + rest)
			if _, taken := kept[e.Path]; merge && top == job && !taken {
				kept[e.Path] = e
			}
		}
	}
	return mirror.ListingOf(kept).WithoutOrphans().WithFolders()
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
			described = append(described, top+rest+" (node "+number[1:]+"'s is in "+top+number+")")
		}
	}
	return described
}
