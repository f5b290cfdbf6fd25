// Package snapshot freezes a set of files into content-addressed packs, and unpacks them.
//
// Everything is a blob in a pack: the chunks of files, the manifest's pages, and
// the root that lists the pages. docs/formats.md gives the layout.
package snapshot

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"hash/fnv"
	"io"
	"os"
	"strings"
	"sync"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
)

// PackDir is the store's folder of packs.
const PackDir = "packs"

// ChunkSize is the most of a file that one blob holds.
const ChunkSize = 8 << 20

const (
	hashSize = 20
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

// HashChunks returns the hash of each chunk of a file.
func HashChunks(file io.Reader) ([]string, error) {
	buffer := hashBuffers.Get().(*[64 << 10]byte)
	defer hashBuffers.Put(buffer)
	var hashes []string
	for {
		sum := sha256.New()
		n, err := io.CopyBuffer(sum, io.LimitReader(file, ChunkSize), buffer[:])
		if n == 0 || err != nil {
			return hashes, err
		}
		hashes = append(hashes, hex.EncodeToString(sum.Sum(nil)[:hashSize]))
	}
}

var hashBuffers = sync.Pool{New: func() any { return new([64 << 10]byte) }}

// HashContent returns one hash for the whole of a file: that of its chunks' hashes, which a manifest has without the file.
func HashContent(file io.Reader) (string, error) {
	hashes, err := HashChunks(file)
	return Hash([]byte(strings.Join(hashes, ""))), err
}

// HashFile is HashContent for a path. It returns "" for a file that cannot be read.
func HashFile(path string) string {
	f, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer f.Close()
	hash, err := HashContent(f)
	if err != nil {
		return ""
	}
	return hash
}

type root struct {
	Pages []plan.Blob `json:"pages"`
}

type page struct {
	Entries []Entry `json:"entries"`
}

func packKey(name string) string { return PackDir + "/" + name }

// Hash is SHA-256 cut to 160 bits, which keeps manifests small.
func Hash(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:hashSize])
}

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
		sum := h.Sum(nil)
		i := int(binary.BigEndian.Uint16(sum)^binary.BigEndian.Uint16(sum[2:])) % n
		pages[i].Entries = append(pages[i].Entries, e)
	}
	return pages
}
