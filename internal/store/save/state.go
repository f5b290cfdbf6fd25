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
