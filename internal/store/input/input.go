// Package input sends data to a target's cache, where each file is kept once.
//
// Unlike a snapshot's, an input's files are stored whole and uncompressed, under
// their hashes, so that every version of a folder can be made of links to them.
// A large file travels in chunks, which the target joins and then deletes.
package input

import (
	"cmp"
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
	spent := map[string]bool{}
	for _, e := range m.Entries {
		if err := cmp.Or(ctx.Err(), root.MkdirAll(filepath.Dir(string(e.Path)), 0o755)); err != nil {
			return err
		}
		switch e.Kind {
		case snapshot.Folder:
			err = root.MkdirAll(string(e.Path), 0o755)
		case snapshot.Link: // made below, so that none can redirect a file
		default:
			err = place(s, e, root)
			for i := 0; len(e.Chunks) > 1 && i < len(e.Chunks); i++ {
				spent[e.Chunks[i]] = true
			}
		}
		if err != nil {
			return err
		}
	}
	for _, e := range m.Entries {
		if delete(spent, e.Blob()); e.Kind == snapshot.Link {
			err = errors.Join(err, root.Symlink(string(e.Link), string(e.Path)))
		}
	}
	for chunk := range spent {
		_ = s.Delete(ctx, BlobDir+"/"+chunk) // or gc does
	}
	return err
}

// place links a file into the tree. It copies one that is executable, since links
// share their mode, and any that the filesystem will not link.
func place(s dir.Store, e Entry, root *os.Root) error {
	blob := s.Path(BlobDir + "/" + e.Blob())
	if info, err := os.Stat(blob); (err != nil || info.Size() != e.Size) && len(e.Chunks) != 1 {
		if err := join(s, e.Chunks, blob); err != nil {
			return err
		}
	}
	if err := verifyBlob(s, e); err != nil {
		return err
	}
	perm, name := fs.FileMode(0o555), string(e.Path)
	if e.Kind != snapshot.Executable {
		perm = 0o444
		if filepath.IsLocal(name) && os.Chmod(blob, perm) == nil && os.Link(blob, filepath.Join(root.Name(), name)) == nil {
			return nil
		}
	}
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

func join(s dir.Store, chunks []string, path string) error {
	r, w := io.Pipe()
	defer r.Close()
	go func() {
		var err error
		for i := 0; err == nil && i < len(chunks); i++ {
			var data []byte
			if data, err = os.ReadFile(s.Path(BlobDir + "/" + chunks[i])); err == nil {
				_, err = w.Write(data)
			}
		}
		w.CloseWithError(err)
	}()
	return safefile.Write(path, r, 0o400)
}
