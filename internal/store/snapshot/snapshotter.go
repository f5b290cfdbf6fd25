package snapshot

import (
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/store"
)

// A snapshotter makes one snapshot, in one pass over an upload's files.
type snapshotter struct {
	Upload
	packer     *packer
	hashes     *Hashes
	placesFile cacheFile
	buffer     []byte
	// sawAll is set once every file has been looked at.
	sawAll bool
}

// newSnapshotter loads the two caches. The snapshotter gives its packs to send, and fails if they outgrow room.
func (u Upload) newSnapshotter(send sendFunc, room int64) *snapshotter {
	if u.Progress == nil {
		u.Progress = func(int64) {}
	}
	s := &snapshotter{Upload: u, placesFile: newCacheFile(u.CacheDir, "places", u.StoreID)}

	var loading sync.WaitGroup
	loading.Go(func() { s.hashes = OpenHashes(u.CacheDir, u.Dir, "contents") })
	s.packer = &packer{
		encoder:  newEncoder(),
		send:     send,
		stored:   u.Stored,
		progress: u.Progress,
		room:     room,
		added:    map[string]bool{},
		slots:    make(chan struct{}, parallelPacks),
		placed:   load(s.placesFile, placed{Blobs: map[string]plan.Blob{}, PackSizes: map[string]int64{}}),
	}
	loading.Wait()
	return s
}

// remember saves the two caches.
func (s *snapshotter) remember() {
	var saving sync.WaitGroup
	// After a pass that was cut short, saving would forget the hashes of the files that it did not reach.
	if s.sawAll {
		saving.Go(s.hashes.Save)
	}
	if len(s.packer.added) > 0 {
		s.placesFile.save(s.packer.placed)
	}
	saving.Wait()
}

// run packs the files and their manifest. Even after an error, it returns only when no send is under way.
func (s *snapshotter) run(ctx context.Context) (Uploaded, error) {
	uploaded, err := s.packAll(ctx)
	s.packer.sending.Wait()
	uploaded.Sent = s.packer.sent
	if err != nil {
		return uploaded, err
	}
	return uploaded, s.packer.failure()
}

func (s *snapshotter) packAll(ctx context.Context) (Uploaded, error) {
	entries, privateKeys, err := s.packFiles(ctx)
	if err != nil {
		return Uploaded{}, err
	}
	s.packer.progress = func(int64) {} // Progress counts the files' bytes, and not the manifest's.
	snapshot, err := s.packManifest(ctx, entries)
	return Uploaded{Snapshot: snapshot, PrivateKeys: privateKeys}, err
}

// packFiles returns the manifest's entries, in order of path, and the files that it has left out.
func (s *snapshotter) packFiles(ctx context.Context) (entries []Entry, privateKeys []string, err error) {
	files := slices.Clone(s.Files)
	slices.SortFunc(files, func(x, y File) int { return strings.Compare(x.Path, y.Path) })

	entries = make([]Entry, 0, len(files))
	hashes := make([][]string, 0, len(files))
	for _, file := range files {
		content, err := s.contentOf(ctx, file)
		if err != nil {
			return nil, nil, err
		}
		if content.PrivateKey && !file.Wanted {
			privateKeys = append(privateKeys, file.Path)
			continue
		}
		entries = append(entries, Entry{Path: text.Raw(file.Path), Kind: file.Kind, Link: text.Raw(file.Link)})
		hashes = append(hashes, content.Hashes)
	}
	s.sawAll = true

	if _, err := s.packer.flush(ctx); err != nil {
		return nil, nil, err
	}
	for i := range entries {
		entries[i].Chunks = s.packer.places(hashes[i])
	}
	return entries, privateKeys, nil
}

// contentOf returns a file's hashes, and packs the chunks that the store lacks. A link or a folder has none.
func (s *snapshotter) contentOf(ctx context.Context, file File) (hashed, error) {
	if file.Kind != Regular && file.Kind != Executable {
		return hashed{}, nil
	}
	if known := s.hashes.known[file.Path]; s.canReuse(known, file) {
		s.Progress(file.Stamp.Size)
		s.hashes.keep(file.Path, known)
		return known, nil
	}
	content, err := s.packFile(ctx, file)
	if err != nil {
		return hashed{}, err
	}
	s.hashes.keep(file.Path, content)
	return content, nil
}

// canReuse reports whether what an earlier reading showed spares reading a file again.
func (s *snapshotter) canReuse(known hashed, file File) bool {
	if known.Stamp != file.Stamp {
		return false
	}
	// A private key that was left out has no hashes.
	if known.PrivateKey && file.Wanted {
		return false
	}
	for _, hash := range known.Hashes {
		if !s.packer.has(hash) {
			return false
		}
	}
	return true
}

var errChanged = errors.New("changed while it was read")

// packFile reads a file until it has stayed the same throughout a reading, at most three times.
func (s *snapshotter) packFile(ctx context.Context, file File) (hashed, error) {
	for range 3 {
		content, err := s.readFile(ctx, file)
		if !errors.Is(err, errChanged) {
			return content, err
		}
		if err := backoff.Sleep(ctx, 100*time.Millisecond); err != nil {
			return hashed{}, err
		}
	}
	return hashed{}, problem.Errorf(problem.FileChanging, "%s keeps changing while sortie reads it", file.Path).
		WithFix("wait until it is written, or add it to .sortieignore")
}

// readFile hashes the very bytes that it packs.
func (s *snapshotter) readFile(ctx context.Context, file File) (hashed, error) {
	f, err := os.Open(filepath.Join(s.Dir, filepath.FromSlash(file.Path)))
	if err != nil {
		return hashed{}, err
	}
	defer f.Close()
	before, err := f.Stat()
	if err != nil {
		return hashed{}, err
	}

	content := hashed{Stamp: StampOf(before)}
	for offset := int64(0); offset < before.Size(); offset += ChunkSize {
		chunk, err := s.readChunk(ctx, f, min(before.Size()-offset, ChunkSize))
		if err != nil {
			return hashed{}, err
		}
		if offset == 0 && holdsPrivateKey(chunk) {
			content.PrivateKey = true
			if !file.Wanted {
				return content, nil
			}
		}
		content.Hashes = append(content.Hashes, s.packer.add(ctx, chunk))
	}

	after, err := f.Stat()
	if err != nil {
		return hashed{}, err
	}
	if StampOf(after) != content.Stamp {
		return hashed{}, errChanged
	}
	return content, nil
}

// readChunk returns a file's next bytes, which are valid until the next call. It fails once a send has.
func (s *snapshotter) readChunk(ctx context.Context, f *os.File, size int64) ([]byte, error) {
	s.buffer = slices.Grow(s.buffer, int(size))
	chunk := s.buffer[:size]
	_, err := io.ReadFull(f, chunk)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, errChanged
	}
	if err != nil {
		return nil, err
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return chunk, s.packer.failure()
}

// packManifest stores the pages, and then the root, which records where the pages went.
func (s *snapshotter) packManifest(ctx context.Context, entries []Entry) (plan.Snapshot, error) {
	pages, err := packDocuments(ctx, s.packer, paginate(entries)...)
	if err != nil {
		return plan.Snapshot{}, err
	}
	roots, err := packDocuments(ctx, s.packer, root{Pages: pages})
	if err != nil {
		return plan.Snapshot{}, err
	}
	return describe(entries, pages, roots[0]), nil
}

// packDocuments stores blobs of the manifest, and returns their places.
func packDocuments[T any](ctx context.Context, p *packer, documents ...T) ([]plan.Blob, error) {
	var hashes []string
	for _, document := range documents {
		data, err := store.Encode(document)
		if err != nil {
			return nil, err
		}
		hashes = append(hashes, p.add(ctx, data))
	}
	return p.flush(ctx, hashes...)
}

// describe returns what a plan records of a snapshot.
func describe(entries []Entry, pages []plan.Blob, root plan.Blob) plan.Snapshot {
	snapshot := plan.Snapshot{ID: identify(entries), Manifest: root}
	packs := map[string]bool{root.Pack: true}
	for _, blob := range pages {
		packs[blob.Pack] = true
	}
	for _, e := range entries {
		if e.Kind != Folder {
			snapshot.Files++
		}
		snapshot.Bytes += e.Size()
		for _, blob := range e.Chunks {
			packs[blob.Pack] = true
		}
	}
	snapshot.Packs = slices.Sorted(maps.Keys(packs))
	return snapshot
}
