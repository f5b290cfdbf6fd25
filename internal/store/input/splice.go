package input

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/sortie/sortie/internal/lib/safefile"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/cache"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/internal/store/snapshot"
)

// A Splicer is a far cache that can make a large file from its earlier version, so that only what has changed need travel.
type Splicer interface {
	// Versions returns, for each path, the blob of the latest file that the cache has under it, or "".
	Versions(ctx context.Context, paths []text.Raw) ([]string, error)
	// Pieces cuts a blob.
	Pieces(ctx context.Context, blob string) ([]Piece, error)
	// Splice makes a file's blob. It returns fs.ErrNotExist if the cache lacks what the recipe takes it to have.
	Splice(ctx context.Context, r Recipe) error
}

// A Recipe says how to make a file.
type Recipe struct {
	Entry Entry `json:"entry"`
	// Earlier is the blob of the file's earlier version. The other blobs were sent for this recipe alone, and are deleted.
	Earlier string `json:"earlier"`
	Spans   []Span `json:"spans"`
}

// A Span is a stretch of a blob.
type Span struct {
	Blob   string `json:"blob"`
	Offset int64  `json:"offset"`
	Size   int64  `json:"size"`
}

// A DirSplicer is the far end of a Splicer.
type DirSplicer struct{ Cache dir.Store }

// manifestsSearched bounds the search for earlier versions.
const manifestsSearched = 32

// Versions implements Splicer.
func (d DirSplicer) Versions(ctx context.Context, paths []text.Raw) ([]string, error) {
	manifests, err := store.Entries(ctx, d.Cache, ManifestDir)
	if err != nil {
		return nil, err
	}
	slices.SortFunc(manifests, func(a, b store.Entry) int { return b.Modified.Compare(a.Modified) })

	wanted := map[text.Raw]int{}
	for i, path := range paths {
		wanted[path] = i
	}
	versions := make([]string, len(paths))
	for _, listed := range manifests[:min(len(manifests), manifestsSearched)] {
		if len(wanted) == 0 {
			break
		}
		m, _ := ReadManifest(ctx, d.Cache, listed.Name) // One that cannot be read offers no version.
		for _, e := range m.Entries {
			if i, isWanted := wanted[e.Path]; isWanted && len(e.Chunks) > 1 && hasBlob(d.Cache, e) {
				versions[i] = e.Blob()
				delete(wanted, e.Path)
			}
		}
	}
	return versions, nil
}

// Pieces implements Splicer.
func (d DirSplicer) Pieces(ctx context.Context, blob string) ([]Piece, error) {
	path, err := d.pathOf(blob)
	if err != nil {
		return nil, err
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	return piecesOf(ctx, path, info.Size())
}

func (d DirSplicer) pathOf(blob string) (string, error) {
	if !cache.IsKey(blob) {
		return "", fmt.Errorf("%q is not a hash: %w", blob, fs.ErrInvalid)
	}
	return d.Cache.Path(blobKey(blob)), nil
}

// Splice implements Splicer.
func (d DirSplicer) Splice(ctx context.Context, r Recipe) error {
	if hasBlob(d.Cache, r.Entry) {
		return nil
	}
	blob, err := d.pathOf(r.Entry.Blob())
	if err != nil {
		return err
	}
	unchecked := safefile.TempName(blob)
	defer os.Remove(unchecked)

	content := &spanReader{ctx: ctx, splicer: d, spans: r.Spans}
	defer content.closeBlob()
	if err := writeChecked(unchecked, content, r.Entry); err != nil {
		return err
	}
	if err := markChecked(unchecked); err != nil {
		return err
	}
	if err := os.Rename(unchecked, blob); err != nil {
		return err
	}

	for _, span := range r.Spans {
		if span.Blob != r.Earlier {
			_ = d.Cache.Delete(ctx, blobKey(span.Blob)) // What stays is left to gc.
		}
	}
	return nil
}

// writeChecked checks the very bytes that it writes, since a running job may write to the earlier version through its link.
// The hashes are worked out while the disk is busy with the copy.
func writeChecked(path string, content io.Reader, e Entry) error {
	const block = 1 << 20
	toCheck, copied := io.Pipe()
	var checking errgroup.Group
	checking.Go(func() error {
		defer toCheck.Close()
		return checkChunks(bufio.NewReaderSize(toCheck, block), e)
	})
	writeErr := safefile.Write(path, bufio.NewReaderSize(io.TeeReader(content, copied), block), 0o400)
	copied.CloseWithError(writeErr)
	checkErr := checking.Wait()
	// A write that fails also fails the check, so its error comes first.
	if writeErr != nil {
		return writeErr
	}
	return checkErr
}

// A spanReader has one blob open at a time.
type spanReader struct {
	ctx     context.Context
	splicer DirSplicer
	// spans are those that it has yet to begin.
	spans []Span
	blob  *os.File
	// unread is the rest of the span that it has begun.
	unread io.Reader
}

func (r *spanReader) Read(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	for {
		if r.unread != nil {
			n, err := r.unread.Read(p)
			if err != io.EOF {
				return n, err
			}
			if n > 0 {
				return n, nil
			}
		}
		if len(r.spans) == 0 {
			return 0, io.EOF
		}
		if err := r.beginSpan(); err != nil {
			return 0, err
		}
	}
}

func (r *spanReader) beginSpan() error {
	span := r.spans[0]
	r.spans = r.spans[1:]
	path, err := r.splicer.pathOf(span.Blob)
	if err != nil {
		return err
	}
	r.closeBlob()
	if r.blob, err = os.Open(path); err != nil {
		return err
	}
	r.unread = io.NewSectionReader(r.blob, span.Offset, span.Size)
	return nil
}

func (r *spanReader) closeBlob() {
	if r.blob != nil {
		_ = r.blob.Close() // It was only read.
	}
}

// checkChunks returns errChanged unless the content is the entry's.
func checkChunks(content io.Reader, e Entry) error {
	hashes, err := snapshot.HashChunks(content)
	if err != nil {
		return err
	}
	if !slices.Equal(hashes, e.Chunks) {
		return errChanged
	}
	return nil
}
