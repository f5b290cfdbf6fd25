package snapshot

import (
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/sync/errgroup"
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
	file cacheFile
	// known is what the cache file holds, and fresh is what it will hold after Save.
	known, fresh map[string]hashed
	// settled is the time, in nanoseconds, before which a file must last have changed for its hashes to be kept.
	settled int64
	changed bool
}

// OpenHashes returns what is known of the files at path. purpose keeps apart uses that see different files.
func OpenHashes(cacheDir, path, purpose string) *Hashes {
	file := newCacheFile(cacheDir, purpose, path)
	return &Hashes{
		file:    file,
		known:   load(file, map[string]hashed{}),
		fresh:   map[string]hashed{},
		settled: time.Now().Add(-racyWindow).UnixNano(),
	}
}

// keep notes a file's hashes for the next submit, unless the file has only just changed.
func (h *Hashes) keep(name string, content hashed) {
	if max(content.Stamp.Modified, content.Stamp.Changed) >= h.settled {
		return
	}
	h.fresh[name] = content
	if h.known[name].Stamp != content.Stamp {
		h.changed = true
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
		hashes, err := hashStart(ctx, path, file.Stamp.Size)
		if err != nil {
			return nil, err
		}
		content = hashed{Stamp: file.Stamp, Hashes: hashes}
	}
	h.keep(file.Path, content)
	return content.Hashes, nil
}

// hashStart returns the hashes of the chunks in a file's first size bytes. It fails if the file has fewer.
func hashStart(ctx context.Context, path string, size int64) ([]string, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()

	hashes := make([]string, (size+ChunkSize-1)/ChunkSize)
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(parallelHashes)
	for i := range hashes {
		group.Go(func() (err error) {
			offset := int64(i) * ChunkSize
			hashes[i], err = hashChunk(groupCtx, io.NewSectionReader(f, offset, min(ChunkSize, size-offset)))
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, fmt.Errorf("reading %s: %w", path, err)
	}
	return hashes, nil
}

const parallelHashes = 4

func hashChunk(ctx context.Context, chunk *io.SectionReader) (string, error) {
	if err := ctx.Err(); err != nil {
		return "", err
	}
	hashes, err := HashChunks(chunk)
	if err != nil {
		return "", err
	}
	if read, _ := chunk.Seek(0, io.SeekCurrent); read < chunk.Size() {
		return "", io.ErrUnexpectedEOF
	}
	return hashes[0], nil
}
