package snapshot

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"sync"
	"time"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/sync/errgroup"

	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/problem"
	"github.com/sortie/sortie/internal/store"
)

// ProblemMissing is the id of the problem of a snapshot whose packs are gone or damaged.
const ProblemMissing = "snapshot-missing"

var decoder = sync.OnceValue(func() *zstd.Decoder {
	d, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(parallelPacks), zstd.WithDecoderMaxMemory(4*packSize)) // the options are valid
	return d
})

// Missing describes a pack that the store no longer holds whole.
func Missing(pack string) problem.Problem {
	return problem.Errorf(ProblemMissing, "pack %s of the snapshot is missing or damaged, perhaps by a scratch purge", pack).
		WithFix("submit the project again with `sortie run`")
}

func explainMissing(pack string, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return Missing(pack)
	}
	return err
}

// readBlobs calls use with the checked content of each blob, reading each pack once.
// Calls for different packs run at the same time.
func readBlobs(ctx context.Context, s store.Store, blobs []plan.Blob, use func(i int, data []byte) error) error {
	byPack := map[string][]int{}
	for i, blob := range blobs {
		byPack[blob.Pack] = append(byPack[blob.Pack], i)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelPacks)
	for name, wanted := range byPack {
		group.Go(func() error {
			pack, err := store.Read(ctx, s, packKey(name))
			if err != nil {
				return explainMissing(name, err)
			}
			data, err := decoder().DecodeAll(pack, nil)
			if err != nil || Hash(pack) != name {
				// Once it is gone, the next submit sends it again.
				return errors.Join(Missing(name), s.Delete(ctx, packKey(name)))
			}
			for _, i := range wanted {
				blob := blobs[i]
				if blob.Offset < 0 || blob.Size < 0 || blob.Size > int64(len(data))-blob.Offset {
					return Missing(name)
				}
				if err := use(i, data[blob.Offset:][:blob.Size]); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

// Manifest returns a snapshot's entries, sorted by path.
func Manifest(ctx context.Context, s store.Store, snapshot plan.Snapshot) ([]Entry, error) {
	var top root
	err := readBlobs(ctx, s, []plan.Blob{snapshot.Manifest}, func(_ int, data []byte) error {
		return store.Decode("the snapshot's manifest", data, &top)
	})
	if err != nil {
		return nil, err
	}
	pages := make([]page, len(top.Pages))
	err = readBlobs(ctx, s, top.Pages, func(i int, data []byte) error {
		return store.Decode("the snapshot's manifest", data, &pages[i])
	})
	if err != nil {
		return nil, err
	}
	var entries []Entry
	for _, pg := range pages {
		entries = append(entries, pg.Entries...)
	}
	slices.SortFunc(entries, func(a, b Entry) int { return cmp.Compare(a.Path, b.Path) })
	if identify(entries) != snapshot.ID {
		return nil, Missing(snapshot.Manifest.Pack)
	}
	return entries, nil
}

// ReadFile returns the content of one entry.
func ReadFile(ctx context.Context, s store.Store, e Entry) ([]byte, error) {
	chunks := make([][]byte, len(e.Chunks))
	err := readBlobs(ctx, s, e.Chunks, func(i int, data []byte) error {
		chunks[i] = data
		return nil
	})
	return slices.Concat(chunks...), err
}

// Unpack writes entries into the empty folder dir, and nowhere else whatever
// they say. Every file gets the time modified, by which later changes show.
func Unpack(ctx context.Context, s store.Store, entries []Entry, dir *os.Root, modified time.Time) error {
	type piece struct {
		entry  *Entry
		offset int64
	}
	var blobs []plan.Blob
	var pieces []piece
	made := map[string]bool{".": true}
	for i, e := range entries {
		folder := path.Dir(string(e.Path))
		if e.Kind == Folder {
			folder = string(e.Path)
		}
		if !made[folder] {
			if err := dir.MkdirAll(folder, 0o777); err != nil {
				return err
			}
			made[folder] = true
		}
		var offset int64
		for _, chunk := range e.Chunks {
			blobs, pieces = append(blobs, chunk), append(pieces, piece{&entries[i], offset})
			offset += chunk.Size
		}
	}
	err := readBlobs(ctx, s, blobs, func(i int, data []byte) error {
		return writePiece(dir, pieces[i].entry, pieces[i].offset, data)
	})
	// Links come after all content, so that none can redirect a write.
	for i := 0; i < len(entries) && err == nil; i++ {
		switch e := &entries[i]; {
		case e.Kind == Link:
			err = dir.Symlink(string(e.Link), string(e.Path))
		case e.Kind == Folder:
		case len(e.Chunks) == 0:
			err = writePiece(dir, e, 0, nil)
			fallthrough
		default:
			err = cmp.Or(err, dir.Chtimes(string(e.Path), modified, modified))
		}
	}
	return err
}

func writePiece(dir *os.Root, e *Entry, offset int64, data []byte) error {
	perm := fs.FileMode(0o666)
	if e.Kind == Executable {
		perm = 0o777
	}
	f, err := dir.OpenFile(string(e.Path), os.O_WRONLY|os.O_CREATE, perm)
	if err != nil {
		return err
	}
	_, err = f.WriteAt(data, offset)
	return errors.Join(err, f.Close())
}
