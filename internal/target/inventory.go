package target

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/snapshot"
)

// An inventory is what a sweep knows of a store's runs, by id.
type inventory map[string]storedRun

type storedRun struct {
	store.Entry
	// plan is nil if the folder has none.
	plan  *plan.Plan
	ended bool
}

// takeStock reads the runs, less those that had ended in an earlier inventory. With an error it still returns the rest.
func (s *Site) takeStock(ctx context.Context, earlier inventory) (inventory, error) {
	entries, err := store.Entries(ctx, s.store, run.Dir)
	runs := inventory{}
	for _, entry := range entries {
		if !entry.IsDir || !plan.IsID(entry.Name) {
			continue
		}
		r := earlier[entry.Name]
		if !r.ended {
			r = storedRun{Entry: entry}
			if p, readErr := s.runs.Plan(ctx, entry.Name); readErr == nil {
				r.plan = p
				r.ended, _ = store.Exists(ctx, s.store, run.Folder(p.ID).Result()) // if in doubt, it keeps what it needs
			} else if !problem.Has(readErr, problem.RunNotFound) {
				err = cmp.Or(err, readErr)
			}
		}
		runs[entry.Name] = r
	}
	if err != nil {
		err = fmt.Errorf("gc frees nothing while it cannot tell what a run needs: %w", err)
	}
	return runs, err
}

// unsettled lists the runs that a look may do something for.
func (runs inventory) unsettled() (ids []string) {
	for id, r := range runs {
		if r.plan != nil && (!r.ended || r.plan.HasSecrets()) {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}

// pinned returns the keys of the folders, packs and runners that must stay.
func (runs inventory) pinned() map[string]bool {
	pinned := map[string]bool{}
	if own, err := runnerName(); err == nil {
		pinned[run.RunnerDir+"/"+own] = true
	}
	for id, r := range runs {
		if r.plan == nil {
			continue
		}
		pinned[run.Folder(id).Root()] = true
		for _, pack := range r.plan.Snapshot.Packs {
			pinned[snapshot.PackDir+"/"+pack] = true
		}
		if !r.ended {
			pinned[run.RunnerDir+"/"+r.plan.Runner], pinned[run.RunnerDir+"/"+r.plan.StaticRunner] = true, true
		}
	}
	return pinned
}
