package snapshot

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sortie/sortie/internal/backoff"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/problem"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/text"
)

// A File is something on the laptop that belongs in a snapshot.
type File struct {
	Path  string // slash-separated, relative to the project
	Kind  Kind
	Link  string
	Stamp Stamp
	// Wanted is set if the user asked for this very file, even if it is a private key.
	Wanted bool
}

// An Upload sends files to a store, leaving out what the store already has.
type Upload struct {
	Dir   string
	Files []File
	Store store.Store
	// StoreID tells this store from others in the caches that CacheDir holds.
	StoreID, CacheDir string
	// Stored is the store's packs and their sizes, from Packs.
	Stored map[string]int64
	// Progress, if set, is told how many more of the files' bytes are in the
	// store. It is called from several goroutines.
	Progress func(bytes int64)
}

// Uploaded is the outcome of an Upload.
type Uploaded struct {
	Snapshot plan.Snapshot
	// Sent is the bytes that had to travel.
	Sent int64
	// PrivateKeys are the files that were left out for their content.
	PrivateKeys []string
}

// Packs lists a store's packs with their sizes.
func Packs(ctx context.Context, s store.Store) (map[string]int64, error) {
	entries, err := store.Entries(ctx, s, PackDir)
	sizes := map[string]int64{}
	for _, entry := range entries {
		sizes[entry.Name] = entry.Size
	}
	return sizes, err
}

// Run makes the snapshot. What it sent before a failure is not sent again.
func (u Upload) Run(ctx context.Context) (Uploaded, error) {
	if u.Progress == nil {
		u.Progress = func(int64) {}
	}
	placesFile := newCacheFile(u.CacheDir, "places", u.StoreID)
	p := &packer{store: u.Store, stored: u.Stored, progress: u.Progress, added: map[string]bool{}, sends: new(errgroup.Group)}
	p.sends.SetLimit(parallelPacks)
	p.placed = load(placesFile, placed{map[string]plan.Blob{}, map[string]int64{}})
	p.placed.keepOnly(u.Stored)
	defer func() {
		_ = p.sends.Wait() // an earlier error is already on its way
		if len(p.added) > 0 {
			placesFile.save(p.placed)
		}
	}()

	entries, keys, err := u.packFiles(ctx, p)
	if err != nil {
		return Uploaded{}, err
	}
	p.progress = func(int64) {}
	snapshot, err := packManifest(ctx, p, entries)
	return Uploaded{snapshot, p.sent, keys}, err
}

func (u Upload) packFiles(ctx context.Context, p *packer) (entries []Entry, privateKeys []string, err error) {
	cached := OpenHashes(u.CacheDir, u.Dir, "hashes")
	var buffer []byte
	var hashes [][]string

	for _, file := range slices.SortedFunc(slices.Values(u.Files), func(a, b File) int { return cmp.Compare(a.Path, b.Path) }) {
		var content hashed
		if file.Kind == Regular || file.Kind == Executable {
			content = cached.known[file.Path]
			lacking := slices.ContainsFunc(content.Hashes, func(hash string) bool { return !p.has(hash) })
			if content.Stamp == file.Stamp && !lacking && (!content.PrivateKey || !file.Wanted) {
				u.Progress(file.Stamp.Size)
			} else if content, err = u.packFile(ctx, p, file, &buffer); err != nil {
				return nil, nil, err
			}
			cached.keep(file.Path, content)
		}
		if content.PrivateKey && !file.Wanted {
			privateKeys = append(privateKeys, file.Path)
			continue
		}
		entries = append(entries, Entry{Path: text.Raw(file.Path), Kind: file.Kind, Link: text.Raw(file.Link)})
		hashes = append(hashes, content.Hashes)
	}
	cached.Save()
	if _, err := p.flush(ctx); err != nil {
		return nil, nil, err
	}
	for i := range entries {
		entries[i].Chunks = p.places(hashes[i])
	}
	return entries, privateKeys, nil
}

var errChanged = errors.New("changed while it was read")

func (u Upload) packFile(ctx context.Context, p *packer, file File, buffer *[]byte) (hashed, error) {
	if *buffer == nil {
		*buffer = make([]byte, ChunkSize)
	}
	for range 3 {
		content, err := u.readFile(ctx, p, file, *buffer)
		if !errors.Is(err, errChanged) {
			return content, err
		}
		if err := backoff.Sleep(ctx, 100*time.Millisecond); err != nil {
			return content, err
		}
	}
	return hashed{}, problem.Errorf("file-changing", "%s keeps changing while sortie reads it", file.Path).
		WithFix("wait until it is written, or add it to .sortieignore")
}

// privateKey matches the start of a PEM, OpenSSH or PuTTY key, and a Google service account's key file.
var privateKey = regexp.MustCompile(`^\s*(-----BEGIN [A-Z ]*PRIVATE KEY|PuTTY-User-Key-File|\{[^{}]*"private_key"\s*:\s*"-----BEGIN)`)

// readFile hashes the very bytes that it packs.
func (u Upload) readFile(ctx context.Context, p *packer, file File, buffer []byte) (hashed, error) {
	f, err := os.Open(filepath.Join(u.Dir, filepath.FromSlash(file.Path)))
	if err != nil {
		return hashed{}, err
	}
	defer f.Close()
	before, err := f.Stat()
	if err != nil {
		return hashed{}, err
	}
	content := hashed{Stamp: StampOf(before)}
	for left := before.Size(); left > 0; left -= ChunkSize {
		chunk := buffer[:min(left, ChunkSize)]
		if _, err := io.ReadFull(f, chunk); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return hashed{}, errChanged
		} else if err := cmp.Or(err, ctx.Err(), p.failure()); err != nil {
			return hashed{}, err
		}
		if left == before.Size() && privateKey.Match(chunk[:min(len(chunk), 1024)]) {
			if content.PrivateKey = true; !file.Wanted {
				return content, nil
			}
		}
		content.Hashes = append(content.Hashes, p.add(ctx, chunk))
	}
	after, err := f.Stat()
	if err == nil && StampOf(after) != content.Stamp {
		err = errChanged
	}
	return content, err
}

// packManifest stores the pages and then the root, each of which records where the former went.
func packManifest(ctx context.Context, p *packer, entries []Entry) (plan.Snapshot, error) {
	var hashes []string
	for _, pg := range paginate(entries) {
		data, err := store.Encode(pg)
		if err != nil {
			return plan.Snapshot{}, err
		}
		hashes = append(hashes, p.add(ctx, data))
	}
	pages, err := p.flush(ctx, hashes...)
	if err != nil {
		return plan.Snapshot{}, err
	}
	data, err := store.Encode(root{pages})
	if err != nil {
		return plan.Snapshot{}, err
	}
	top, err := p.flush(ctx, p.add(ctx, data))
	if err != nil {
		return plan.Snapshot{}, err
	}

	snapshot := plan.Snapshot{ID: identify(entries), Manifest: top[0]}
	packs := map[string]bool{top[0].Pack: true}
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
	return snapshot, nil
}

// Copy gives dst the packs of a snapshot that it lacks.
func Copy(ctx context.Context, dst store.Store, stored map[string]int64, src store.Store, s plan.Snapshot) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelPacks)
	for _, pack := range s.Packs {
		if stored[pack] == 0 {
			group.Go(func() error { return explainMissing(pack, store.Copy(ctx, dst, packKey(pack), src, packKey(pack))) })
		}
	}
	return group.Wait()
}
