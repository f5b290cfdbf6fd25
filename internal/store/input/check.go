package input

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/store"
)

// Check fails unless a cache still has all that it takes to assemble some trees.
func Check(ctx context.Context, s store.Store, trees []string) error {
	if len(trees) == 0 {
		return nil
	}
	stored, err := blobs(ctx, s)
	if err != nil {
		return err
	}

	for _, tree := range trees {
		m, err := ReadManifest(ctx, s, tree)
		if errors.Is(err, fs.ErrNotExist) {
			return missing("the list of an input's files")
		}
		if err != nil {
			return err
		}
		lacking := slices.IndexFunc(m.Entries, func(e Entry) bool { return !e.isIn(stored) })
		if lacking >= 0 {
			return missing("the input's file " + string(m.Entries[lacking].Path))
		}
	}
	return nil
}

// isIn reports whether blobs of these sizes have a file's content, joined or in chunks.
func (e Entry) isIn(stored map[string]int64) bool {
	if stored[e.Blob()] == e.Size {
		return true
	}
	for i, hash := range e.Chunks {
		if stored[hash] != e.chunkSize(i) {
			return false
		}
	}
	return true
}

func missing(what string) error {
	return problem.Errorf(problem.SnapshotMissing, "%s has left the target's cache, by a gc or a scratch purge", what).
		WithFix("submit the project again with `sortie run`")
}
