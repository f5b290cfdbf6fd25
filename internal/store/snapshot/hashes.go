package snapshot

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"time"
)

// A file changed this close to its reading could change again with the same
// stamp, on a filesystem with coarse times. It is read again next time.
const racyWindow = 2 * time.Second

// hashed is what reading a file showed.
type hashed struct {
	Stamp      Stamp
	Hashes     []string
	PrivateKey bool
}

// Hashes remembers the hashes of a folder's files from one submit to the next.
type Hashes struct {
	file         cacheFile
	known, fresh map[string]hashed
	settled      int64
	changed      bool
}

// OpenHashes returns what is known of the files at path. purpose keeps apart uses that see different files.
func OpenHashes(cacheDir, path, purpose string) *Hashes {
	file := newCacheFile(cacheDir, purpose, path)
	return &Hashes{file: file, known: load(file, map[string]hashed{}), fresh: map[string]hashed{}, settled: time.Now().Add(-racyWindow).UnixNano()}
}

func (h *Hashes) keep(name string, content hashed) {
	if max(content.Stamp.Modified, content.Stamp.Changed) < h.settled {
		h.fresh[name] = content
		h.changed = h.changed || h.known[name].Stamp != content.Stamp
	}
}

// Save keeps the hashes of the files that were asked about.
func (h *Hashes) Save() {
	if h.changed {
		h.file.save(h.fresh)
	}
}

// Of returns the hashes of the chunks of file, which lies at path.
func (h *Hashes) Of(ctx context.Context, path string, file File) ([]string, error) {
	content := h.known[file.Path]
	if content.Stamp != file.Stamp {
		f, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer f.Close()
		content = hashed{Stamp: file.Stamp}
		buffer := make([]byte, min(file.Stamp.Size, ChunkSize))
		for left := file.Stamp.Size; left > 0; left -= ChunkSize {
			chunk := buffer[:min(left, ChunkSize)]
			if _, err := io.ReadFull(f, chunk); cmp.Or(err, ctx.Err()) != nil {
				return nil, fmt.Errorf("reading %s: %w", path, cmp.Or(err, ctx.Err()))
			}
			content.Hashes = append(content.Hashes, Hash(chunk))
		}
	}
	h.keep(file.Path, content)
	return content.Hashes, nil
}
