package snapshot

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/store"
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

// Packs lists a store's packs with their sizes. One that is damaged is left out, so that a submit sends it again.
func Packs(ctx context.Context, s store.Store) (map[string]int64, error) {
	entries, err := store.Entries(ctx, s, PackDir)
	sizes := map[string]int64{}
	for _, entry := range entries {
		sizes[entry.Name] = entry.Size
	}
	for _, entry := range entries {
		name, isMark := strings.CutSuffix(entry.Name, SuspectSuffix)
		if !isMark {
			continue
		}
		delete(sizes, entry.Name)
		if pack, err := store.Read(ctx, s, packKey(name)); err != nil || Hash(pack) != name {
			delete(sizes, name)
		} else {
			_ = s.Delete(ctx, packKey(entry.Name)) // Or it is checked once more.
		}
	}
	return sizes, err
}

// Run makes the snapshot. What it sent before a failure is not sent again.
func (u Upload) Run(ctx context.Context) (Uploaded, error) {
	m := u.begin()
	defer m.remember()
	m.placed.keepOnly(u.Stored)
	m.room, m.send = math.MaxInt64, func(ctx context.Context, name string, pack []byte) error {
		return u.Store.Put(ctx, packKey(name), store.Bytes(pack))
	}
	return m.run(ctx)
}

// A making is one pass over an upload's files.
type making struct {
	Upload
	packer
	hashes     *Hashes
	placesFile cacheFile
	buffer     []byte
	sawAll     bool
}

func (u Upload) begin() *making {
	if u.Progress == nil {
		u.Progress = func(int64) {}
	}
	m := &making{Upload: u, placesFile: newCacheFile(u.CacheDir, "places", u.StoreID)}
	m.packer = packer{stored: u.Stored, progress: u.Progress, added: map[string]bool{}, slots: make(chan struct{}, parallelPacks)}
	var loading sync.WaitGroup
	loading.Go(func() { m.hashes = OpenHashes(u.CacheDir, u.Dir, "contents") })
	m.placed = load(m.placesFile, placed{map[string]plan.Blob{}, map[string]int64{}})
	loading.Wait()
	return m
}

func (m *making) remember() {
	var saving sync.WaitGroup
	if m.sawAll { // or the hashes of the rest would be forgotten
		saving.Go(m.hashes.Save)
	}
	if len(m.added) > 0 {
		m.placesFile.save(m.placed)
	}
	saving.Wait()
}

func (m *making) run(ctx context.Context) (u Uploaded, err error) {
	entries, keys, err := m.packFiles(ctx)
	if err == nil {
		m.progress = func(int64) {}
		u.Snapshot, err = packManifest(ctx, &m.packer, entries)
	}
	m.sending.Wait()
	u.Sent, u.PrivateKeys = m.sent, keys
	return u, cmp.Or(err, m.err)
}

func (m *making) packFiles(ctx context.Context) (entries []Entry, privateKeys []string, err error) {
	files := slices.Clone(m.Files)
	slices.SortFunc(files, func(a, b File) int { return strings.Compare(a.Path, b.Path) })
	entries, hashes := make([]Entry, 0, len(files)), make([][]string, 0, len(files))
	for _, file := range files {
		var content hashed
		if file.Kind == Regular || file.Kind == Executable {
			content = m.hashes.known[file.Path]
			lacking := slices.ContainsFunc(content.Hashes, func(hash string) bool { return !m.has(hash) })
			if content.Stamp == file.Stamp && !lacking && (!content.PrivateKey || !file.Wanted) {
				m.Progress(file.Stamp.Size)
			} else if content, err = m.packFile(ctx, file); err != nil {
				return nil, nil, err
			}
			m.hashes.keep(file.Path, content)
		}
		if content.PrivateKey && !file.Wanted {
			privateKeys = append(privateKeys, file.Path)
			continue
		}
		entries = append(entries, Entry{Path: text.Raw(file.Path), Kind: file.Kind, Link: text.Raw(file.Link)})
		hashes = append(hashes, content.Hashes)
	}
	m.sawAll = true
	if _, err := m.flush(ctx); err != nil {
		return nil, nil, err
	}
	for i := range entries {
		entries[i].Chunks = m.places(hashes[i])
	}
	return entries, privateKeys, nil
}

var errChanged = errors.New("changed while it was read")

func (m *making) packFile(ctx context.Context, file File) (hashed, error) {
	for range 3 {
		content, err := m.readFile(ctx, file)
		if !errors.Is(err, errChanged) {
			return content, err
		}
		if err := backoff.Sleep(ctx, 100*time.Millisecond); err != nil {
			return content, err
		}
	}
	return hashed{}, problem.Errorf(problem.FileChanging, "%s keeps changing while sortie reads it", file.Path).
		WithFix("wait until it is written, or add it to .sortieignore")
}

var (
	// keyStart matches the start of a PEM, OpenSSH or PuTTY key, and a Google service account's key file.
	keyStart = text.Pattern(`^\s*(-----BEGIN [A-Z ]*PRIVATE KEY|PuTTY-User-Key-File|\{[^{}]*"private_key"\s*:\s*"-----BEGIN)`)
	// A bundle may have its key after any number of certificates.
	bundleStart = text.Pattern(`^\s*(-----BEGIN |Bag Attributes|Certificate:|subject=)`)
	keyInBundle = text.Pattern(`(?m)^-----BEGIN [A-Z ]*PRIVATE KEY-----`)
)

// holdsPrivateKey looks at the first chunk of a file.
func holdsPrivateKey(chunk []byte) bool {
	head := bytes.TrimPrefix(chunk[:min(len(chunk), 1024)], []byte("\ufeff"))
	return keyStart().Match(head) || bundleStart().Match(head) && keyInBundle().Match(chunk)
}

// readFile hashes the very bytes that it packs.
func (m *making) readFile(ctx context.Context, file File) (hashed, error) {
	f, err := os.Open(filepath.Join(m.Dir, filepath.FromSlash(file.Path)))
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
		m.buffer = slices.Grow(m.buffer, int(min(left, ChunkSize)))
		chunk := m.buffer[:min(left, ChunkSize)]
		if _, err := io.ReadFull(f, chunk); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return hashed{}, errChanged
		} else if err := cmp.Or(err, ctx.Err(), m.failure()); err != nil {
			return hashed{}, err
		}
		if left == before.Size() && holdsPrivateKey(chunk) {
			if content.PrivateKey = true; !file.Wanted {
				return content, nil
			}
		}
		content.Hashes = append(content.Hashes, m.add(ctx, chunk))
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
