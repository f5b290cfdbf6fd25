// Package input sends data to a target's cache, where each file is kept once.
//
// Unlike a snapshot's, an input's files are stored whole and uncompressed, under
// their hashes, so that every version of a folder can be made of links to them.
// A large file travels in chunks, which the target joins and then deletes.
// If the target has an earlier version of it, only the changes travel.
package input

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/safefile"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/cache"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/internal/store/snapshot"
)

// The cache's folders of content, and of lists of it.
const (
	BlobDir     = "blobs"
	ManifestDir = "manifests"
)

// A Manifest lists an input's files.
type Manifest struct {
	Entries []Entry `json:"entries"`
}

// An Entry is a file, a link or an empty folder.
type Entry struct {
	Path text.Raw      `json:"path"`
	Kind snapshot.Kind `json:"kind"`
	Link text.Raw      `json:"link,omitempty"`
	Size int64         `json:"size,omitempty"`
	// Chunks holds the hashes of a file's pieces. An empty file has none.
	Chunks []string `json:"chunks,omitempty"`
}

func blobKey(hash string) string { return BlobDir + "/" + hash }

func (e Entry) isFile() bool { return e.Kind != snapshot.Folder && e.Kind != snapshot.Link }

func (e Entry) chunkSize(i int) int64 {
	return min(snapshot.ChunkSize, e.Size-int64(i)*snapshot.ChunkSize)
}

// Blob names the file's whole content. For a file of one chunk, that is the chunk.
func (e Entry) Blob() string {
	if len(e.Chunks) == 1 {
		return e.Chunks[0]
	}
	return cache.Key(e.Chunks)
}

// ReadManifest returns the manifest of the tree with this id.
func ReadManifest(ctx context.Context, s store.Store, tree string) (m Manifest, err error) {
	key := ManifestDir + "/" + tree
	err = store.GetJSON(ctx, s, key, &m)
	for _, e := range m.Entries {
		// A chunk's name becomes a path, to a file that is then linked and made read-only.
		if slices.ContainsFunc(e.Chunks, func(hash string) bool { return !cache.IsKey(hash) }) {
			return Manifest{}, problem.Errorf(problem.DamagedFile, "%s is damaged: a chunk of %q is not named by a hash", key, e.Path).
				WithFix("delete it from the target's cache, and submit again")
		}
	}
	return m, err
}

// Assemble makes a tree in the empty folder into, with its files read-only.
func Assemble(ctx context.Context, s dir.Store, tree, into string) error {
	m, err := ReadManifest(ctx, s, tree)
	if err != nil {
		return err
	}
	root, err := os.OpenRoot(into)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, e := range m.Entries {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := makeEntry(s, e, root); err != nil {
			return err
		}
	}
	// Links come after all content, so that none can redirect a file.
	var linkErrs []error
	for _, e := range m.Entries {
		if e.Kind == snapshot.Link {
			linkErrs = append(linkErrs, root.Symlink(string(e.Link), string(e.Path)))
		}
	}
	for chunk := range m.joinedChunks() {
		_ = s.Delete(ctx, blobKey(chunk)) // What stays is left to gc.
	}
	return errors.Join(linkErrs...)
}

// makeEntry makes a folder or a file. For a link it makes only the folder above.
func makeEntry(s dir.Store, e Entry, root *os.Root) error {
	if err := root.MkdirAll(filepath.Dir(string(e.Path)), 0o755); err != nil {
		return err
	}
	switch e.Kind {
	case snapshot.Folder:
		return root.MkdirAll(string(e.Path), 0o755)
	case snapshot.Link:
		return nil
	}
	return place(s, e, root)
}

// joinedChunks returns the chunks that the cache no longer needs once each large file has been joined.
func (m Manifest) joinedChunks() map[string]bool {
	chunks := map[string]bool{}
	for _, e := range m.Entries {
		if e.isFile() && len(e.Chunks) > 1 {
			for _, chunk := range e.Chunks {
				chunks[chunk] = true
			}
		}
	}
	// A chunk of a large file may also be the whole of a small one.
	for _, e := range m.Entries {
		delete(chunks, e.Blob())
	}
	return chunks
}

// place links a file into the tree. It copies one that is executable, since links
// share their mode, and any that the filesystem will not link.
func place(s dir.Store, e Entry, root *os.Root) error {
	if err := join(s, e); err != nil {
		return err
	}
	if err := verifyBlob(s, e); err != nil {
		return err
	}
	blob := s.Path(blobKey(e.Blob()))
	name := string(e.Path)
	if e.Kind == snapshot.Executable {
		return copyBlob(blob, root, name, 0o555)
	}
	if linkBlob(blob, root, name) == nil {
		return nil
	}
	return copyBlob(blob, root, name, 0o444)
}

func linkBlob(blob string, root *os.Root, name string) error {
	// The link is not made through root, so the name is checked here.
	if !filepath.IsLocal(name) {
		return fs.ErrInvalid
	}
	if err := os.Chmod(blob, 0o444); err != nil {
		return err
	}
	return os.Link(blob, filepath.Join(root.Name(), name))
}

func copyBlob(blob string, root *os.Root, name string, perm fs.FileMode) error {
	from, err := os.Open(blob)
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
	if err != nil {
		return err
	}
	_, err = io.Copy(to, from)
	if err := errors.Join(err, to.Close()); err != nil {
		return err
	}
	return markChecked(filepath.Join(root.Name(), name))
}

// join makes a file's blob from its chunks, unless the cache has that blob already.
func join(s dir.Store, e Entry) error {
	if len(e.Chunks) == 1 || hasBlob(s, e) {
		return nil
	}
	r, w := io.Pipe()
	defer r.Close()
	go func() { w.CloseWithError(writeChunks(w, s, e.Chunks)) }()
	return safefile.Write(s.Path(blobKey(e.Blob())), r, 0o400)
}

func hasBlob(s dir.Store, e Entry) bool {
	info, err := os.Stat(s.Path(blobKey(e.Blob())))
	return err == nil && info.Size() == e.Size
}

func writeChunks(w io.Writer, s dir.Store, chunks []string) error {
	for _, chunk := range chunks {
		data, err := os.ReadFile(s.Path(blobKey(chunk)))
		if err != nil {
			return err
		}
		if _, err := w.Write(data); err != nil {
			return err
		}
	}
	return nil
}
