package target

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"

	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/cache"
	"github.com/sortie/sortie/internal/store/input"
)

// findUnusedBlobs finds the files of inputs, and the lists of them, that no tree needs.
func (g *gc) findUnusedBlobs(ctx context.Context) error {
	if err := g.needBlobs(ctx); err != nil {
		return err
	}

	isSending := false
	for _, folder := range []string{input.BlobDir, input.ManifestDir} {
		entries, err := store.Entries(ctx, g.Cache(), folder)
		if err != nil {
			return err
		}
		isSending = isSending || slices.ContainsFunc(entries, g.showsUpload)
		for _, entry := range entries {
			key := path.Join(folder, entry.Name)
			if g.needed[key] || !hashName().MatchString(entry.Name) {
				continue
			}
			if isSending || g.age(entry.Modified) < g.olderThan {
				g.freed.TooNew += entry.Size
				continue
			}
			g.candidates = append(g.candidates, garbage{key: key, size: entry.Size, isInCacheApart: g.hasCacheApart()})
		}
	}
	return nil
}

// showsUpload reports whether an entry is the sign of an upload under way, whose first blobs may be of any age.
func (g *gc) showsUpload(e store.Entry) bool {
	return e.Name == input.Sending && g.age(e.Modified) < g.olderThan
}

// needBlobs notes the manifests and blobs that must stay.
func (g *gc) needBlobs(ctx context.Context) error {
	trees, err := g.neededTrees(ctx)
	if err != nil {
		return err
	}
	for _, tree := range trees {
		key := path.Join(input.ManifestDir, tree)
		if g.needed[key] {
			continue
		}
		manifest, err := input.ReadManifest(ctx, g.Cache(), tree)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return err
		}

		g.needed[key] = true
		for _, entry := range manifest.Entries {
			for _, hash := range append(entry.Chunks, entry.Blob()) {
				g.needed[path.Join(input.BlobDir, hash)] = true
			}
		}
	}
	return nil
}

// neededTrees lists the trees that the plans name, and those that a host has an entry for, which may be another target's.
func (g *gc) neededTrees(ctx context.Context) ([]string, error) {
	var trees []string
	for _, p := range g.inventory.plans() {
		trees = append(trees, p.Trees()...)
	}
	if g.isBucket() {
		return trees, nil
	}

	entries, err := store.Entries(ctx, g.cache, cache.Inputs)
	for _, entry := range entries {
		if !g.wouldBeGone[path.Join(cache.Inputs, entry.Name)] {
			trees = append(trees, entry.Name)
		}
	}
	return trees, err
}
