package input

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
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
	parallelSends = 64
	bytesInFlight = 8 * snapshot.ChunkSize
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
	return s, filepath.WalkDir(top, func(name string, entry fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil {
			info, err = entry.Info()
		}
		if err != nil {
			return err
		}
		if name == top && !info.IsDir() {
			s.Dir, s.File = filepath.Dir(top), info.Name()
		}
		rel, _ := filepath.Rel(s.Dir, name)
		file := snapshot.File{Path: filepath.ToSlash(rel), Kind: snapshot.Regular}
		switch {
		case rel == ".":
			return nil
		case info.IsDir():
			file.Kind = snapshot.Folder
		case info.Mode().Type() == fs.ModeSymlink:
			file.Kind = snapshot.Link
			if file.Link, err = os.Readlink(name); filepath.IsAbs(file.Link) || !filepath.IsLocal(filepath.Join(filepath.Dir(rel), file.Link)) {
				s.Leaving = append(s.Leaving, file.Path)
			}
		case !info.Mode().IsRegular():
			return nil
		case info.Mode()&0o100 != 0:
			file.Kind = snapshot.Executable
			fallthrough
		default:
			file.Stamp = snapshot.StampOf(info)
			s.Bytes += info.Size()
		}
		s.Files = append(s.Files, file)
		return err
	})
}

// Send gives a cache what it lacks of the source, and returns the tree's id and
// the bytes sent. What arrived before a failure is not sent again. cacheDir is
// this machine's own cache, and progress counts the bytes that are dealt with.
func (s *Source) Send(ctx context.Context, to store.Store, cacheDir string, progress func(int64)) (tree string, sent int64, err error) {
	stored, err := blobs(ctx, to)
	if err != nil {
		return "", 0, err
	}
	defer showLife(ctx, to, time.Minute)()
	hashes := snapshot.OpenHashes(cacheDir, filepath.Join(s.Dir, s.File), "input")
	defer hashes.Save()
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(parallelSends)
	memory := semaphore.NewWeighted(bytesInFlight)
	var count atomic.Int64
	var m Manifest

	for _, file := range s.Files {
		e := Entry{Path: text.Raw(file.Path), Kind: file.Kind, Link: text.Raw(filepath.ToSlash(file.Link)), Size: file.Stamp.Size}
		path := filepath.Join(s.Dir, filepath.FromSlash(file.Path))
		if e.Size > 0 {
			if e.Chunks, err = hashes.Of(groupCtx, path, file); err != nil {
				break
			}
		}
		m.Entries = append(m.Entries, e)
		whole := stored[e.Blob()] == e.Size
		for i, hash := range e.Chunks {
			offset := int64(i) * snapshot.ChunkSize
			size := min(snapshot.ChunkSize, e.Size-offset)
			if whole || stored[hash] == size {
				progress(size)
				continue
			}
			if stored[hash] = size; memory.Acquire(groupCtx, size) != nil {
				break
			}
			group.Go(func() error {
				defer memory.Release(size)
				defer progress(size)
				count.Add(size)
				return sendChunk(groupCtx, to, path, offset, size, hash)
			})
		}
	}
	if err := cmp.Or(group.Wait(), err, ctx.Err()); err != nil {
		return "", 0, err
	}
	tree = cache.Key(m)
	return tree, count.Load(), putManifest(ctx, to, tree, m)
}

// Sending is a key in BlobDir that a long upload writes every minute. No plan names its blobs yet, so
// gc spares them all for as long as this is new.
const Sending = "sending"

// showLife keeps Sending new until stop is called.
func showLife(ctx context.Context, s store.Store, interval time.Duration) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var showing sync.WaitGroup
	showing.Go(func() {
		for backoff.Sleep(ctx, interval) == nil {
			_ = s.Put(ctx, BlobDir+"/"+Sending, store.Bytes(nil)) // A missed one is made up for by the next.
		}
	})
	return func() {
		cancel()
		showing.Wait()
	}
}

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
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	data := make([]byte, size)
	if _, err := f.ReadAt(data, offset); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if snapshot.Hash(data) != hash {
		return problem.Errorf(problem.FileChanging, "%s changed while sortie was sending it", path).WithFix("wait until it is written, and submit again")
	}
	return to.Put(ctx, BlobDir+"/"+hash, store.Bytes(data))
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
	defer showLife(ctx, to, time.Minute)()
	offered, err := blobs(ctx, from)
	if err != nil {
		return err
	}
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(16)
	for _, e := range m.Entries {
		if stored[e.Blob()] == e.Size {
			continue
		}
		hashes := e.Chunks
		if offered[e.Blob()] == e.Size {
			hashes = []string{e.Blob()}
		}
		for _, hash := range hashes {
			if key := BlobDir + "/" + hash; stored[hash] == 0 || stored[hash] != offered[hash] {
				stored[hash] = offered[hash]
				group.Go(func() error { return store.Copy(groupCtx, to, key, from, key) })
			}
		}
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return putManifest(ctx, to, tree, m)
}
