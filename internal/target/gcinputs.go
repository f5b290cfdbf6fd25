package target

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/input"
)

// isSending reports whether an upload of inputs is under way, whose first blobs may be of any age.
func (g *gc) isSending(ctx context.Context, s store.Store) (bool, error) {
	entries, err := store.Entries(ctx, s, input.BlobDir)
	if err != nil {
		return false, err
	}
	return slices.ContainsFunc(entries, func(e store.Entry) bool {
		return e.Name == input.Sending && g.age(e.Modified) < g.olderThan
	}), nil
}

// blobsOf names the manifests and blobs of some trees of inputs.
func blobsOf(ctx context.Context, s store.Store, trees []string) (map[string]bool, error) {
	slices.Sort(trees)
	names := map[string]bool{}
	for _, tree := range slices.Compact(trees) {
		names[tree] = true
		manifest, err := input.ReadManifest(ctx, s, tree)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		for _, entry := range manifest.Entries {
			names[entry.Blob()] = true
			for _, chunk := range entry.Chunks {
				names[chunk] = true
			}
		}
	}
	return names, nil
}
