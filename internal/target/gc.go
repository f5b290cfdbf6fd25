package target

import (
	"context"
	"errors"
	"path"
	"regexp"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/lib/safefile"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/snapshot"
)

// Freed is what a GC did.
type Freed struct {
	Files int   `json:"files"`
	Bytes int64 `json:"bytes"`
	// TooNew counts the unused bytes that were not old enough.
	TooNew int64 `json:"too_new_bytes"`
	// Machines names those that had outlived their runs.
	Machines []string `json:"machines,omitempty"`
}

func (f *Freed) addFile(size int64) {
	f.Files++
	f.Bytes += size
}

// abandonedAfter is how long a submit, an upload or a build may take. After that, what it has left is garbage.
const abandonedAfter = 24 * time.Hour

// inUseFor is how long a mark or a temporary file may be in use.
const inUseFor = time.Hour

// A gc is one call of GC.
type gc struct {
	*Site
	olderThan time.Duration
	// isDryRun makes it count what it would free, and change nothing.
	isDryRun bool
	// wouldBeGone has the keys of the cache that a dry run has spared.
	wouldBeGone map[string]bool
	// now is by the store's clock.
	now time.Time
	// inventory has the store's runs, as they were last read.
	inventory inventory
	// candidates were garbage when they were found. A submit may yet come to need them.
	candidates []garbage
	// needed has the keys that a run has been seen to need.
	needed map[string]bool
	// lastMark is the mark that it has left, if it has.
	lastMark garbage
	// refusal is the error of the first candidate that could not be deleted. The others still go.
	refusal error
	freed   Freed
}

// GC implements Target.
func (s *Site) GC(ctx context.Context, olderThan time.Duration) (Freed, error) {
	g := &gc{Site: s, olderThan: olderThan}
	if s.remote != nil {
		err := runSteps(ctx, g.reconcileRuns, g.freeCache)
		return g.freed, err
	}
	err := g.run(ctx)
	return g.freed, err
}

func (g *gc) run(ctx context.Context) error {
	// Machines come first, since they cost far more than bytes. If one cannot be deleted, the bytes still go.
	straysErr := g.deleteStrays(ctx)

	g.now = g.storeTime(ctx)
	g.needed = map[string]bool{}
	err := runSteps(ctx,
		g.reconcileRuns,
		g.readRuns,
		g.findAbandonedRuns,
		g.findUnusedFiles,
	)
	if err != nil {
		return errors.Join(straysErr, err)
	}

	// Each of these decides for itself what is needed, so it goes ahead even if another has failed.
	return errors.Join(
		straysErr,
		g.freeCache(ctx),
		g.findUnusedBlobs(ctx),
		g.freeLeftovers(ctx),
		g.deleteCandidates(ctx),
	)
}

// age returns how long ago the store has stamped something with this time.
func (g *gc) age(modified time.Time) time.Duration { return g.now.Sub(modified) }

func (g *gc) deleteStrays(ctx context.Context) error {
	if g.fleet == nil {
		return nil
	}
	deleteAll := g.fleet.DeleteStrays
	if g.isDryRun {
		deleteAll = g.fleet.Strays
	}
	deleted, err := deleteAll(ctx)
	for _, machine := range deleted {
		g.freed.Machines = append(g.freed.Machines, machine.Name)
	}
	return err
}

// reconcileRuns records the ends of the runs that have died unseen, and frees their secrets and machines.
func (g *gc) reconcileRuns(ctx context.Context) error {
	if g.isDryRun {
		return nil
	}
	_ = g.readRuns(ctx) // The next step tries again, and reports what cannot be read.
	for _, err := range g.Watch(ctx, Query{Runs: g.inventory.toReconcile()}) {
		if err != nil {
			return err
		}
	}
	return nil
}

// findAbandonedRuns finds the folders of submits that never got as far as their plans.
func (g *gc) findAbandonedRuns(ctx context.Context) error {
	for id, r := range g.inventory {
		if r.plan == nil && g.isAbandoned(ctx, run.Folder(id), r.modified) {
			g.candidates = append(g.candidates, garbage{key: run.Folder(id).Root()})
		}
	}
	return nil
}

// isAbandoned reports whether a folder with no plan is sure to be of no use. If in doubt, it is not.
func (g *gc) isAbandoned(ctx context.Context, folder run.Folder, modified time.Time) bool {
	// One with attempts has lost its plan to a purge, and may hold results.
	attempts, err := store.Entries(ctx, g.store, folder.Attempts())
	if err != nil || len(attempts) > 0 {
		return false
	}
	// In a bucket, only what is in a folder has a time.
	if bucket, ok := g.store.(store.Bucket); ok {
		for entry, err := range bucket.Walk(ctx, folder.Root(), "") {
			if err != nil || g.age(entry.Modified) <= abandonedAfter {
				return false
			}
		}
	}
	return g.age(modified) > abandonedAfter
}

var (
	hashName   = text.Pattern(`^[0-9a-f]{40}$`)
	randomName = text.Pattern(`^[A-Z2-7]{26}$`)
)

// ownFiles says what sortie keeps in each folder. All else there may be
// the user's own, should the root be a folder that already had a bin.
var ownFiles = []struct {
	folder string
	name   func() *regexp.Regexp
}{
	{snapshot.PackDir, text.Pattern(`^[0-9a-f]{40}(\` + snapshot.SuspectSuffix + `)?$`)},
	{run.RunnerDir, text.Pattern(`^(runner|sortie)-[0-9a-f]{16}(-\w+)?$`)},
	{markDir, randomName},
}

// findUnusedFiles finds the packs and runners that no plan names, and the marks and temporary files of dead processes.
func (g *gc) findUnusedFiles(ctx context.Context) error {
	needed := g.inventory.neededKeys()
	for _, own := range ownFiles {
		files, err := g.storage.listAll(ctx, own.folder)
		if err != nil {
			return err
		}
		for _, file := range files {
			key := path.Join(own.folder, file.Name)
			isTemporary := safefile.IsTemp(file.Name)
			isOurs := isTemporary || own.name().MatchString(file.Name)
			if needed[key] || !isOurs {
				continue
			}

			minAge := g.olderThan
			if isTemporary || own.folder == markDir {
				minAge = max(minAge, inUseFor)
			}
			if g.age(file.Modified) < minAge {
				g.freed.TooNew += file.Size
				continue
			}
			g.candidates = append(g.candidates, garbage{key: key, size: file.Size})
		}
	}
	return nil
}

func (g *gc) freeCache(ctx context.Context) error { return g.storage.freeCache(ctx, g) }

// freeLeftovers frees what the backend keeps for runs that have since been removed.
func (g *gc) freeLeftovers(ctx context.Context) error {
	lister, ok := g.backend.(backend.LeftoverLister)
	if !ok {
		return nil
	}
	leftovers, err := lister.Leftovers(ctx, g.inventory.plans())
	if err != nil {
		return err
	}
	for _, leftover := range leftovers {
		if g.age(leftover.Modified) < g.olderThan {
			g.freed.TooNew += leftover.Size
			continue
		}
		if !g.isDryRun {
			if err := leftover.Delete(ctx); err != nil {
				return err
			}
		}
		g.freed.addFile(leftover.Size)
	}
	return nil
}
