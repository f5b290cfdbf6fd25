package target

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/cache"
	"github.com/sortie/sortie/internal/store/input"
)

var scratchName = text.Pattern(`^[0-9a-z]{12}-\d+$`)

func (s *Site) listAll(ctx context.Context, folder string) (entries []store.Entry, err error) {
	if s.isBucket() {
		return store.Entries(ctx, s.store, folder)
	}
	files, err := os.ReadDir(s.root.Path(folder))
	for _, file := range files {
		if info, err := file.Info(); err == nil {
			entries = append(entries, store.Entry{Name: file.Name(), Size: info.Size(), Modified: info.ModTime()})
		}
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return entries, err
}

// sweepCache frees the unpacked code, environments, images and inputs that no run needs. A run
// that starts to need one meanwhile finds it damaged, and builds it again.
func (s *Site) sweepCache(ctx context.Context, w *sweep) error {
	if s.isBucket() {
		if err := s.sweepBucket(ctx, w); err != nil {
			return err
		}
		return s.sweepLeftovers(ctx, w)
	}
	remove := func(key string) error {
		_ = filepath.WalkDir(s.cache.Path(key), func(_ string, entry fs.DirEntry, err error) error { // only to count
			if err == nil && entry.Type().IsRegular() && !strings.HasPrefix(key, cache.Inputs) { // an input's bytes are its blobs'
				if info, err := entry.Info(); err == nil {
					w.Files, w.Bytes = w.Files+1, w.Bytes+info.Size()
				}
			}
			return nil
		})
		return s.cache.Delete(ctx, key)
	}
	errs := []error{s.tidyRuns(ctx, w)}
	unused, err := cache.Unused(ctx, s.cache)
	errs = append(errs, err)
	for _, entry := range unused {
		if !cache.IsUsed(ctx, s.cache, entry) {
			errs = append(errs, remove(entry))
		}
	}

	needed, err := s.neededBlobs(ctx, w.runs)
	if err != nil {
		return errors.Join(append(errs, err)...)
	}
	isSending := w.isSending(ctx, s.cache)
	for folder, form := range map[string]func() *regexp.Regexp{
		input.BlobDir: hashName, input.ManifestDir: hashName, cache.Scratch: scratchName,
	} {
		entries, err := store.Entries(ctx, s.cache, folder)
		errs = append(errs, err)
		for _, e := range entries {
			age := w.olderThan
			if folder == cache.Scratch { // a build may be using it
				age = max(w.olderThan, abandonedAfter)
			}
			switch {
			case needed[e.Name] || !form().MatchString(e.Name):
			case w.now.Sub(e.Modified) >= age && (!isSending || folder == cache.Scratch):
				errs = append(errs, remove(folder+"/"+e.Name))
			case folder != cache.Scratch:
				w.TooNew += e.Size
			}
		}
	}
	if left, err := os.ReadDir(s.cache.Path(cache.Environments)); err == nil && len(left) == 0 {
		errs = append(errs, remove(cache.Downloads))
	}
	return errors.Join(errs...)
}

// isSending reports whether an upload of inputs is under way, whose first blobs may be of any age.
func (w *sweep) isSending(ctx context.Context, s store.Store) bool {
	entries, _ := store.Entries(ctx, s, input.BlobDir) // With an error there is nothing to delete either.
	return slices.ContainsFunc(entries, func(e store.Entry) bool {
		return e.Name == input.Sending && w.now.Sub(e.Modified) < w.olderThan
	})
}

// neededBlobs names the manifests and blobs of every tree that is assembled, or that an unfinished run is waiting for.
func (s *Site) neededBlobs(ctx context.Context, runs inventory) (map[string]bool, error) {
	assembled, err := store.Entries(ctx, s.cache, cache.Inputs)
	if err != nil {
		return nil, err
	}
	var trees []string
	for _, e := range assembled {
		trees = append(trees, e.Name)
	}
	for _, r := range runs {
		if r.plan != nil && !r.ended {
			trees = append(trees, r.plan.Trees()...)
		}
	}
	return blobsOf(ctx, s.cache, trees)
}

// blobsOf names the manifests and blobs of some trees.
func blobsOf(ctx context.Context, s store.Store, trees []string) (needed map[string]bool, err error) {
	needed = map[string]bool{}
	for _, tree := range slices.Compact(slices.Sorted(slices.Values(trees))) {
		m, readErr := input.ReadManifest(ctx, s, tree)
		if needed[tree] = true; !errors.Is(readErr, fs.ErrNotExist) {
			err = errors.Join(err, readErr)
		}
		for _, e := range m.Entries {
			for _, hash := range append(e.Chunks, e.Blob()) {
				needed[hash] = true
			}
		}
	}
	return needed, err
}
