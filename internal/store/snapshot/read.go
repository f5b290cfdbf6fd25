package snapshot

import (
	"cmp"
	"context"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/store"
)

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
		delete(byPack, name) // Otherwise the map would keep every pack's content in memory.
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
	err := readBlobs(ctx, s, blobs, func(all []found) error {
		var decoding errgroup.Group
		decoding.SetLimit(runtime.GOMAXPROCS(0))
		for _, f := range all {
			decoding.Go(func() error { return store.Decode("the snapshot's manifest", f.data, &documents[f.index]) })
		}
		return decoding.Wait()
	})
	return documents, err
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
