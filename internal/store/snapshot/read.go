package snapshot

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"runtime"
	"slices"
	"sync"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/sync/errgroup"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/store"
)

var decoder = sync.OnceValue(func() *zstd.Decoder {
	d, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(parallelPacks), zstd.WithDecoderMaxMemory(4*packSize)) // the options are valid
	return d
})

// Missing describes a pack that the store no longer holds whole.
func Missing(pack string) problem.Problem {
	return problem.Errorf(problem.SnapshotMissing, "pack %s of the snapshot is missing or damaged, perhaps by a scratch purge", pack).
		WithFix("submit the project again with `sortie run`")
}

func explainMissing(pack string, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return Missing(pack)
	}
	return err
}

// SuspectSuffix ends the name of the mark beside a pack that someone could not read whole.
const SuspectSuffix = ".suspect"

// readPack returns a pack's checked content.
func readPack(ctx context.Context, s store.Store, name string) ([]byte, error) {
	pack, err := store.Read(ctx, s, packKey(name))
	if err != nil {
		return nil, explainMissing(name, err)
	}
	data, err := decoder().DecodeAll(pack, nil)
	if err != nil || Hash(pack) != name {
		// The fault may be this host's, and other runs need the pack. So it is only marked, for the next submit to check.
		return nil, errors.Join(Missing(name), s.Put(ctx, packKey(name)+SuspectSuffix, store.Bytes(nil)))
	}
	return data, nil
}

// A found is the content of one of the blobs that were asked for.
type found struct {
	index int
	data  []byte
}

// readBlobs calls use once for each pack, with those of the blobs that lie in it. The calls run at the same time.
func readBlobs(ctx context.Context, s store.Store, blobs []plan.Blob, use func([]found) error) error {
	byPack := map[string][]found{}
	for i, blob := range blobs {
		byPack[blob.Pack] = append(byPack[blob.Pack], found{index: i})
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelPacks)
	for name, wanted := range byPack {
		delete(byPack, name) // so that its content can be freed
		group.Go(func() error {
			data, err := readPack(ctx, s, name)
			if err != nil {
				return err
			}
			for i, f := range wanted {
				blob := blobs[f.index]
				if blob.Offset < 0 || blob.Size < 0 || blob.Size > int64(len(data))-blob.Offset {
					return Missing(name)
				}
				wanted[i].data = data[blob.Offset:][:blob.Size]
			}
			return use(wanted)
		})
	}
	return group.Wait()
}

// readDocuments decodes blobs of the manifest.
func readDocuments[T any](ctx context.Context, s store.Store, blobs ...plan.Blob) ([]T, error) {
	documents := make([]T, len(blobs))
	return documents, readBlobs(ctx, s, blobs, func(all []found) error {
		var decoding errgroup.Group
		decoding.SetLimit(runtime.GOMAXPROCS(0))
		for _, f := range all {
			decoding.Go(func() error { return store.Decode("the snapshot's manifest", f.data, &documents[f.index]) })
		}
		return decoding.Wait()
	})
}

// Manifest returns a snapshot's entries, sorted by path.
func Manifest(ctx context.Context, s store.Store, snapshot plan.Snapshot) ([]Entry, error) {
	top, err := readDocuments[root](ctx, s, snapshot.Manifest)
	if err != nil {
		return nil, err
	}
	pages, err := readDocuments[page](ctx, s, top[0].Pages...)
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
	err := readBlobs(ctx, s, e.Chunks, func(all []found) error {
		for _, f := range all {
			chunks[f.index] = f.data
		}
		return nil
	})
	return slices.Concat(chunks...), err
}
