package input

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/cache"
	"github.com/sortie/sortie/internal/store/snapshot"
)

const (
	parallelSends  = 64
	parallelCopies = 16
	bytesInFlight  = 8 * snapshot.ChunkSize
)

// A Source is a file or a folder on this machine, listed.
type Source struct {
	Dir   string
	Files []snapshot.File
	Bytes int64
	// File is the name of the only file, if the source is not a folder.
	File string
	// Leaving lists the links that lead out of it.
	Leaving []string
}

// List lists everything at path, whatever any ignore file says.
func List(path string) (*Source, error) {
	top, err := filepath.EvalSymlinks(path)
	if err != nil {
		return nil, err
	}
	s := &Source{Dir: top}
	err = filepath.WalkDir(top, func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		if name == top {
			if info.IsDir() {
				return nil
			}
			s.Dir = filepath.Dir(top)
			s.File = info.Name()
		}
		return s.add(name, info)
	})
	return s, err
}

// add lists a folder, a link or a regular file, and passes over anything else.
func (s *Source) add(path string, info fs.FileInfo) error {
	relative, _ := filepath.Rel(s.Dir, path)
	file := snapshot.File{Path: filepath.ToSlash(relative)}
	switch {
	case info.IsDir():
		file.Kind = snapshot.Folder
	case info.Mode().Type() == fs.ModeSymlink:
		link, err := os.Readlink(path)
		if err != nil {
			return err
		}
		file.Kind = snapshot.Link
		file.Link = link
		if filepath.IsAbs(link) || !filepath.IsLocal(filepath.Join(filepath.Dir(relative), link)) {
			s.Leaving = append(s.Leaving, file.Path)
		}
	case info.Mode().IsRegular():
		file.Kind = snapshot.Regular
		if info.Mode()&0o100 != 0 {
			file.Kind = snapshot.Executable
		}
		file.Stamp = snapshot.StampOf(info)
		s.Bytes += info.Size()
	default:
		return nil
	}
	s.Files = append(s.Files, file)
	return nil
}

// Send gives a cache what it lacks of the source, and returns the tree's id and
// the bytes sent. What arrived before a failure is not sent again. cacheDir is
// this machine's own cache, and progress counts the bytes that are dealt with.
func (s *Source) Send(
	ctx context.Context, to store.Store, cacheDir string, progress func(int64),
) (tree string, sent int64, err error) {
	stored, err := blobs(ctx, to)
	if err != nil {
		return "", 0, err
	}
	stop := showLife(ctx, to)
	defer stop()
	hashes := snapshot.OpenHashes(cacheDir, filepath.Join(s.Dir, s.File), "input")
	defer hashes.Save()

	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(parallelSends)
	u := upload{to: to, stored: stored, progress: progress, sends: group, memory: semaphore.NewWeighted(bytesInFlight)}
	if splicer, canSplice := to.(Splicer); canSplice && len(stored) > 0 {
		u.splicer = splicer
		u.versions = sync.OnceValues(func() (map[text.Raw]string, error) { return earlierVersions(ctx, splicer, s) })
	}
	m, readErr := u.startAll(groupCtx, s, hashes)
	// A send that fails also ends the reading, so its error comes first.
	if err := group.Wait(); err != nil {
		return "", 0, err
	}
	if readErr != nil {
		return "", 0, readErr
	}
	if err := ctx.Err(); err != nil {
		return "", 0, err
	}
	tree = cache.Key(m)
	return tree, u.sent, putManifest(ctx, to, tree, m)
}

// An upload sends a source's chunks in the background while its next files are hashed.
type upload struct {
	to store.Store
	// stored has the size of each blob that the cache has, or that is on its way there.
	stored   map[string]int64
	progress func(int64)
	sends    *errgroup.Group
	memory   *semaphore.Weighted
	sent     int64

	// splicer is nil unless the cache may have earlier versions of large files, whose blobs versions returns.
	splicer  Splicer
	versions func() (map[text.Raw]string, error)
}

// startAll starts to send what the cache lacks of each file, and returns the list of all files.
func (u *upload) startAll(ctx context.Context, s *Source, hashes *snapshot.Hashes) (Manifest, error) {
	var m Manifest
	for _, file := range s.Files {
		e := Entry{Path: text.Raw(file.Path), Kind: file.Kind, Link: text.Raw(filepath.ToSlash(file.Link)), Size: file.Stamp.Size}
		path := filepath.Join(s.Dir, filepath.FromSlash(file.Path))
		if e.Size > 0 {
			chunks, err := hashes.Of(ctx, path, file)
			if err != nil {
				return Manifest{}, err
			}
			e.Chunks = chunks
		}
		if err := u.sendChanges(ctx, path, e); err != nil {
			return Manifest{}, err
		}
		if err := u.start(ctx, path, e); err != nil {
			return Manifest{}, err
		}
		m.Entries = append(m.Entries, e)
	}
	return m, nil
}

// start starts to send the chunks that the cache lacks of one file.
func (u *upload) start(ctx context.Context, path string, e Entry) error {
	isJoined := u.stored[e.Blob()] == e.Size
	for i, hash := range e.Chunks {
		offset := int64(i) * snapshot.ChunkSize
		size := e.chunkSize(i)
		if isJoined || u.stored[hash] == size {
			u.progress(size)
			continue
		}
		if err := u.memory.Acquire(ctx, size); err != nil {
			return err
		}
		u.stored[hash] = size
		u.sent += size
		u.sends.Go(func() error {
			defer u.memory.Release(size)
			defer u.progress(size)
			return sendChunk(ctx, u.to, path, offset, size, hash)
		})
	}
	return nil
}

// Sending is a key in BlobDir that a long upload writes every minute. No plan names its blobs yet, so
// gc spares them all for as long as this is new.
const Sending = "sending"

// showLife keeps Sending new until stop is called.
func showLife(ctx context.Context, s store.Store) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var showing sync.WaitGroup
	showing.Go(func() {
		for backoff.Sleep(ctx, time.Minute) == nil {
			_ = s.Put(ctx, blobKey(Sending), store.Bytes(nil)) // A missed one is made up for by the next.
		}
	})
	return func() {
		cancel()
		showing.Wait()
	}
}

// blobs returns the size of each of a cache's blobs, by its hash.
func blobs(ctx context.Context, s store.Store) (map[string]int64, error) {
	entries, err := store.Entries(ctx, s, BlobDir)
	sizes := make(map[string]int64, len(entries))
	for _, entry := range entries {
		sizes[entry.Name] = entry.Size
	}
	return sizes, err
}

// sendChunk checks the very bytes that it sends.
func sendChunk(ctx context.Context, to store.Store, path string, offset, size int64, hash string) error {
	data, err := readPart(ctx, path, offset, size)
	if err != nil {
		return err
	}
	if snapshot.Hash(data) != hash {
		return problem.Errorf(problem.FileChanging, "%s changed while sortie was sending it", path).
			WithFix("wait until it is written, and submit again")
	}
	return to.Put(ctx, blobKey(hash), store.Bytes(data))
}

// readPart leaves zeros for what a file has lost since it was listed. Its hashes then show that it has changed.
func readPart(ctx context.Context, path string, offset, size int64) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data := make([]byte, size)
	if _, err := f.ReadAt(data, offset); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	return data, ctx.Err()
}

func putManifest(ctx context.Context, to store.Store, tree string, m Manifest) error {
	key := ManifestDir + "/" + tree
	if exists, _ := store.Exists(ctx, to, key); exists {
		return nil
	}
	return store.PutJSON(ctx, to, key, m)
}

// Copy gives one cache a tree that another has. A large file comes in chunks from a cache that has not joined them.
func Copy(ctx context.Context, to, from store.Store, tree string) error {
	m, err := ReadManifest(ctx, from, tree)
	if err != nil {
		return err
	}
	stored, err := blobs(ctx, to)
	if err != nil {
		return err
	}
	stop := showLife(ctx, to)
	defer stop()
	offered, err := blobs(ctx, from)
	if err != nil {
		return err
	}
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(parallelCopies)
	for _, e := range m.Entries {
		if stored[e.Blob()] == e.Size {
			continue
		}
		hashes := e.Chunks
		if offered[e.Blob()] == e.Size {
			hashes = []string{e.Blob()}
		}
		for _, hash := range hashes {
			if stored[hash] != 0 && stored[hash] == offered[hash] {
				continue
			}
			stored[hash] = offered[hash]
			group.Go(func() error { return store.Copy(groupCtx, to, blobKey(hash), from, blobKey(hash)) })
		}
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return putManifest(ctx, to, tree, m)
}
