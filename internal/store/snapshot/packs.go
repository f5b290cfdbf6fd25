package snapshot

import (
	"context"
	"errors"
	"io/fs"
	"strings"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/sync/errgroup"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/store"
)

func decompress(pack []byte) ([]byte, error) {
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(4*packSize))
	if err != nil {
		return nil, err
	}
	defer decoder.Close()
	return decoder.DecodeAll(pack, nil)
}

// Missing describes a pack that the store no longer holds whole.
func Missing(pack string) problem.Problem {
	const missing = "pack %s of the snapshot is missing or damaged, perhaps by a scratch purge"
	return problem.Errorf(problem.SnapshotMissing, missing, pack).WithFix("submit the project again with `sortie run`")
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
	data, err := decompress(pack)
	if err != nil || Hash(pack) != name {
		// The fault may be this host's, and other runs need the pack. So it is only marked, for the next submit to check.
		markErr := s.Put(ctx, packKey(name)+SuspectSuffix, store.Bytes(nil))
		return nil, errors.Join(Missing(name), markErr)
	}
	return data, nil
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
		if isSound(ctx, s, name) {
			_ = s.Delete(ctx, packKey(entry.Name)) // If the mark stays, the pack is only checked once more.
		} else {
			delete(sizes, name)
		}
	}
	return sizes, err
}

// isSound reports whether a pack can be read, and has the hash that it is named by.
func isSound(ctx context.Context, s store.Store, name string) bool {
	pack, err := store.Read(ctx, s, packKey(name))
	return err == nil && Hash(pack) == name
}

// Copy gives dst the packs of a snapshot that it lacks.
func Copy(ctx context.Context, dst store.Store, stored map[string]int64, src store.Store, s plan.Snapshot) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelPacks)
	for _, pack := range s.Packs {
		if stored[pack] != 0 {
			continue
		}
		group.Go(func() error {
			err := store.Copy(ctx, dst, packKey(pack), src, packKey(pack))
			return explainMissing(pack, err)
		})
	}
	return group.Wait()
}
