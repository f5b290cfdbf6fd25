package target

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/cache"
	"github.com/sortie/sortie/internal/store/mirror"
)

// freeCache also frees the code that ended runs have left unpacked. A run that starts
// to need something meanwhile builds it again.
func (f folderStorage) freeCache(ctx context.Context, g *gc) error {
	// Each step decides for itself what is needed, so it goes ahead even if another has failed.
	return errors.Join(
		f.tidyRuns(ctx, g),
		f.freeUnusedEntries(ctx, g),
		f.freeScratch(ctx, g),
		f.freeDeadMarks(ctx, g),
		f.freeDownloads(ctx, g),
	)
}

// tidyRuns removes the unchanged code of the runs that have ended, where their leaders did not live to.
func (f folderStorage) tidyRuns(ctx context.Context, g *gc) error {
	var errs []error
	for id, r := range g.inventory {
		if !r.hasEnded {
			continue
		}
		// A run that was only just found lost may have processes that have yet to stop.
		result, err := os.Stat(f.root.Path(run.Folder(id).Result()))
		if err != nil || g.age(result.ModTime()) < g.olderThan {
			continue
		}

		if r.plan.Hold != nil {
			errs = append(errs, f.freeSpare(ctx, g, run.Folder(id)))
		}
		folders, err := f.workedIn(ctx, r.plan)
		errs = append(errs, err)
		for _, folder := range folders {
			place := f.workspace(folder, r.plan)
			tidy := place.Tidy
			if g.isDryRun {
				tidy = place.Unchanged
			}
			removed, err := tidy(ctx)
			errs = append(errs, err)
			files, size := removed.Totals()
			g.freed.Files += files
			g.freed.Bytes += size
		}
	}
	return errors.Join(errs...)
}

// freeSpare deletes the copy of the code that a hold has left, if it was killed.
func (f folderStorage) freeSpare(ctx context.Context, g *gc, hold run.Folder) error {
	spare, _ := mirror.Scan(f.root.Path(hold.Spare()), nil) // The listing is only for the totals.
	files, size := spare.Totals()
	g.freed.Files += files
	g.freed.Bytes += size
	if g.isDryRun {
		return nil
	}
	return f.store.Delete(ctx, hold.Spare())
}

// workedIn returns the folders in which a run's job has worked: its own, or those of its trials.
func (f folderStorage) workedIn(ctx context.Context, p *plan.Plan) ([]run.Folder, error) {
	if p.Sweep == nil {
		return []run.Folder{run.Folder(p.ID)}, nil
	}
	entries, err := store.Entries(ctx, f.store, run.Folder(p.ID).Trials())
	var folders []run.Folder
	for _, entry := range entries {
		if n, _ := strconv.Atoi(entry.Name); n > 0 {
			folders = append(folders, run.Folder(plan.TrialID(p.ID, n)))
		}
	}
	return folders, err
}

// freeUnusedEntries frees the environments, images and assembled inputs whose runs are gone.
func (f folderStorage) freeUnusedEntries(ctx context.Context, g *gc) error {
	unused, err := cache.Unused(ctx, f.cache)
	if err != nil {
		return err
	}
	var errs []error
	for _, entry := range unused {
		errs = append(errs, f.freeEntry(ctx, g, entry))
	}
	return errors.Join(errs...)
}

// freeEntry frees an entry of the cache, unless a run has come to need it.
func (f folderStorage) freeEntry(ctx context.Context, g *gc, entry string) error {
	if g.isDryRun {
		return f.removeFromCache(ctx, g, entry)
	}
	retired, err := cache.Retire(ctx, f.cache, entry)
	if err != nil || retired == "" {
		return err
	}
	return f.removeFromCache(ctx, g, retired)
}

// freeDeadMarks frees those that a gc has left in a cache apart from the root.
func (f folderStorage) freeDeadMarks(ctx context.Context, g *gc) error {
	if !g.hasCacheApart() {
		return nil
	}
	marks, err := store.Entries(ctx, f.cache, markDir)
	errs := []error{err}
	for _, mark := range marks {
		if randomName().MatchString(mark.Name) && g.age(mark.Modified) >= inUseFor {
			errs = append(errs, f.removeFromCache(ctx, g, markDir+"/"+mark.Name))
		}
	}
	return errors.Join(errs...)
}

var scratchName = text.Pattern(`^[0-9a-z]{12}-\d+$`)

// freeScratch frees the temporary folders of builds that must be over.
func (f folderStorage) freeScratch(ctx context.Context, g *gc) error {
	entries, err := store.Entries(ctx, f.cache, cache.Scratch)
	if err != nil {
		return err
	}
	minAge := max(g.olderThan, abandonedAfter)
	var errs []error
	for _, entry := range entries {
		if scratchName().MatchString(entry.Name) && g.age(entry.Modified) >= minAge {
			errs = append(errs, f.removeFromCache(ctx, g, cache.Scratch+"/"+entry.Name))
		}
	}
	return errors.Join(errs...)
}

// freeDownloads frees the package managers' own caches once the last environment is gone.
func (f folderStorage) freeDownloads(ctx context.Context, g *gc) error {
	environments, err := os.ReadDir(f.cache.Path(cache.Environments))
	isStaying := func(e fs.DirEntry) bool { return !g.wouldBeGone[cache.Environments+"/"+e.Name()] }
	if err == nil && !slices.ContainsFunc(environments, isStaying) {
		return f.removeFromCache(ctx, g, cache.Downloads)
	}
	return nil
}

func (f folderStorage) removeFromCache(ctx context.Context, g *gc, key string) error {
	// The bytes of an assembled input are those of its blobs, and are counted with them.
	if !strings.HasPrefix(key, cache.Inputs) {
		countFiles(f.cache.Path(key), &g.freed)
	}
	if g.isDryRun {
		g.wouldBeGone[key] = true
		return nil
	}
	return f.cache.Delete(ctx, key)
}

// countFiles adds the files at or below a path. What cannot be read is left out.
func countFiles(top string, freed *Freed) {
	_ = filepath.WalkDir(top, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if info, err := entry.Info(); err == nil {
				freed.addFile(info.Size())
			}
		}
		return nil
	})
}
