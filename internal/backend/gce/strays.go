package gce

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
)

// Strays implements backend.Fleet.
func (b *Backend) Strays(ctx context.Context) ([]backend.Stray, error) {
	machines, err := b.findStrays(ctx)
	return asStrays(machines), err
}

// DeleteStrays implements backend.Fleet.
func (b *Backend) DeleteStrays(ctx context.Context) ([]backend.Stray, error) {
	machines, listErr := b.findStrays(ctx)
	if err := b.removeAll(ctx, machines); err != nil {
		return nil, errors.Join(listErr, err)
	}
	return asStrays(machines), listErr
}

// findStrays returns this root's machines whose runs have ended or are gone.
// With an error it still returns those that it is sure of.
func (b *Backend) findStrays(ctx context.Context) ([]instance, error) {
	fleet, err := b.list(ctx)
	errs := []error{err}
	isOver := map[string]bool{}

	var strays []instance
	for _, name := range slices.Sorted(maps.Keys(fleet)) {
		m := fleet[name]
		if _, isKnown := isOver[m.run]; !isKnown {
			isOver[m.run], err = b.isOver(ctx, run.Folder(m.run))
			errs = append(errs, err)
		}
		if isOver[m.run] && m.state != going {
			strays = append(strays, m)
		}
	}
	return strays, errors.Join(errs...)
}

// isOver reports whether a run is known to have a result, or to have been removed.
func (b *Backend) isOver(ctx context.Context, folder run.Folder) (bool, error) {
	hasPlan, planErr := store.Exists(ctx, b.Store, folder.Plan())
	hasResult, resultErr := store.Exists(ctx, b.Store, folder.Result())
	isRemoved := planErr == nil && !hasPlan
	return isRemoved || hasResult, errors.Join(planErr, resultErr)
}

func asStrays(machines []instance) []backend.Stray {
	var strays []backend.Stray
	for _, m := range machines {
		strays = append(strays, backend.Stray{Name: m.name, Run: m.run, Description: m.String()})
	}
	return strays
}

// Leftovers implements backend.LeftoverLister. It has none, but fails if gc could not have seen a TPU that was left.
// A user who runs only VMs need not see TPUs.
func (b *Backend) Leftovers(ctx context.Context, plans []*plan.Plan) ([]backend.Leftover, error) {
	hasTPUsHere := func(p *plan.Plan) bool { return p.WantsTPUs() && settingsOf(p).Zone == b.Zone }
	if !slices.ContainsFunc(plans, hasTPUsHere) {
		return nil, nil
	}
	err := b.Project.API.ProbeQueuedResources(ctx, b.parent())
	err = b.Project.Explain(err, "look for TPUs that have outlived their runs")
	if problem.Has(err, problem.CloudPermissionDenied) {
		return nil, err
	}
	return nil, nil
}
