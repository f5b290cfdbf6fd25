// Package snapshot freezes a set of files into content-addressed packs, and unpacks them.
//
// Everything is a blob in a pack: the chunks of files, the manifest's pages, and
// the root that lists the pages. docs/formats.md gives the layout.
package snapshot

import (
	"fmt"
	"hash/fnv"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
)

// PackDir is the store's folder of packs.
const PackDir = "packs"

// ChunkSize is the most of a file that one blob holds.
const ChunkSize = 8 << 20

const (
	packSize = 16 << 20
	// An edit sends one page, so this bounds what an edit costs beyond its own bytes.
	pageEntries = 256
)

// Kind is what an entry is. It is all that a snapshot keeps of a file's mode.
type Kind string

// The kinds of entry. Only empty folders are listed.
const (
	Regular    Kind = "file"
	Executable Kind = "exec"
	Link       Kind = "link"
	Folder     Kind = "dir"
)

// An Entry is a row of the manifest.
type Entry struct {
	Path   text.Raw    `json:"path"`
	Kind   Kind        `json:"kind"`
	Link   text.Raw    `json:"link,omitempty"`
	Chunks []plan.Blob `json:"chunks,omitempty"`
}

// Size is the length of a file's content.
func (e Entry) Size() (size int64) {
	for _, chunk := range e.Chunks {
		size += chunk.Size
	}
	return size
}

// ContentID identifies what the entry is, wherever that is stored.
func (e Entry) ContentID() string { return identify([]Entry{e}) }

// ContentHash is what HashContent gives for the file that the entry unpacks to.
func (e Entry) ContentHash() string {
	var hashes []byte
	for _, chunk := range e.Chunks {
		hashes = append(hashes, chunk.Hash...)
	}
	return Hash(hashes)
}

// A root is the manifest's list of its pages.
type root struct {
	Pages []plan.Blob `json:"pages"`
}

// A page is some of the manifest's entries.
type page struct {
	Entries []Entry `json:"entries"`
}

func packKey(name string) string { return PackDir + "/" + name }

// identify hashes entries that are sorted by path.
func identify(entries []Entry) string {
	var b []byte
	for _, e := range entries {
		b = fmt.Appendf(b, "%s\x00%s\x00%s\x00", e.Path, e.Kind, e.Link)
		for _, chunk := range e.Chunks {
			b = append(b, chunk.Hash...)
		}
		b = append(b, 0)
	}
	return Hash(b)
}

// paginate deals entries into pages by the hash of their path, so that an edit,
// a new file or a deleted one changes a single page.
func paginate(entries []Entry) []page {
	n := 1
	for n*pageEntries < len(entries) {
		n *= 2
	}
	pages := make([]page, n)
	for _, e := range entries {
		h := fnv.New32a()
		h.Write([]byte(e.Path))
		sum := h.Sum32()
		folded := uint16(sum>>16) ^ uint16(sum)
		i := int(folded) % n
		pages[i].Entries = append(pages[i].Entries, e)
	}
	return pages
}
