package snapshot

import (
	"bytes"
	"encoding/gob"
	"maps"
	"os"
	"path/filepath"

	"github.com/sortie/sortie/internal/lib/safefile"
	"github.com/sortie/sortie/internal/plan"
)

// A Stamp is what the filesystem says of a file. While it stays the same, so does the content.
type Stamp struct {
	Size, Modified, Changed int64
	Inode                   uint64
}

// placed says in which of a store's packs each blob lies, and how large those packs were.
type placed struct {
	Blobs     map[string]plan.Blob
	PackSizes map[string]int64
}

// keepOnly forgets the blobs whose pack is gone from the store, or was cut short.
func (p *placed) keepOnly(stored map[string]int64) {
	maps.DeleteFunc(p.PackSizes, func(pack string, size int64) bool { return stored[pack] != size })
	maps.DeleteFunc(p.Blobs, func(_ string, blob plan.Blob) bool { return p.PackSizes[blob.Pack] == 0 })
}

// A cacheFile only saves work, so one that cannot be read or written is ignored.
type cacheFile string

func newCacheFile(dir, kind, subject string) cacheFile {
	return cacheFile(filepath.Join(dir, kind+"-1-"+Hash([]byte(subject))[:16]))
}

// load returns what a cache file holds, or else empty.
func load[T any](c cacheFile, empty T) T {
	data, err := os.ReadFile(string(c))
	if err != nil {
		return empty
	}
	var v T
	if err := gob.NewDecoder(bytes.NewReader(data)).Decode(&v); err != nil {
		return empty
	}
	return v
}

func (c cacheFile) save(v any) {
	var b bytes.Buffer
	if gob.NewEncoder(&b).Encode(v) == nil {
		_ = safefile.Write(string(c), &b, 0o600)
	}
}
