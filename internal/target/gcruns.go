package target

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/snapshot"
)

// An inventory is what a gc knows of a store's runs, by id.
type inventory map[string]storedRun

type storedRun struct {
	// modified is the time of its folder, which is zero in a bucket.
	modified time.Time
	// plan is nil if the folder has none.
	plan     *plan.Plan
	hasEnded bool
}

// readRuns renews the inventory. With an error it still has the runs that could be read.
func (g *gc) readRuns(ctx context.Context) error {
	entries, firstErr := store.Entries(ctx, g.store, run.Dir)
	runs := inventory{}
	for _, entry := range entries {
		if !entry.IsDir || !plan.IsID(entry.Name) {
			continue
		}
		if known := g.inventory[entry.Name]; known.hasEnded { // It cannot change any more.
			runs[entry.Name] = known
			continue
		}
		r, err := g.readRun(ctx, entry)
		runs[entry.Name] = r
		if firstErr == nil {
			firstErr = err
		}
	}

	g.inventory = runs
	if firstErr != nil {
		return fmt.Errorf("gc frees nothing while it cannot tell what a run needs: %w", firstErr)
	}
	return nil
}

func (g *gc) readRun(ctx context.Context, folder store.Entry) (storedRun, error) {
	r := storedRun{modified: folder.Modified}
	p, err := g.runs.Plan(ctx, folder.Name)
	if problem.Has(err, problem.RunNotFound) {
		return r, nil
	}
	if err != nil {
		return r, err
	}
	r.plan = p
	r.hasEnded, _ = store.Exists(ctx, g.store, run.Folder(p.ID).Result()) // If in doubt, it keeps what it needs.
	return r, nil
}

// toReconcile lists the runs that may have died unseen, or may have left their secrets.
func (runs inventory) toReconcile() []string {
	var ids []string
	for id, r := range runs {
		if r.plan != nil && (!r.hasEnded || r.plan.HasSecrets() || r.plan.Notifies() || r.plan.Waits()) {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}

func (runs inventory) plans() []*plan.Plan {
	var plans []*plan.Plan
	for _, r := range runs {
		if r.plan != nil {
			plans = append(plans, r.plan)
		}
	}
	return plans
}

// neededKeys returns those of the run folders, packs and runners that must stay.
func (runs inventory) neededKeys() map[string]bool {
	needed := map[string]bool{}
	if own, err := runnerName(); err == nil {
		needed[runnerKey(own)] = true
	}
	for id, r := range runs {
		if r.plan == nil {
			continue
		}
		needed[run.Folder(id).Root()] = true
		for _, pack := range r.plan.Snapshot.Packs {
			needed[snapshot.PackDir+"/"+pack] = true
		}
		if !r.hasEnded {
			needed[runnerKey(r.plan.Runner)] = true
			needed[runnerKey(r.plan.StaticRunner)] = true
		}
	}
	return needed
}
