package leader

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/sortie/sortie/internal/env/provision"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/internal/store/workspace"
)

const (
	// tidyTimeout bounds the time for which machines are held only to remove files.
	tidyTimeout = 2 * time.Minute
	// lookTimeout bounds the search for a changed file, which delays a requeue.
	lookTimeout = time.Second
)

// inPlace returns the run's own folder, and whether the job works there. Otherwise the store is a bucket.
func (l *leader) inPlace() (workspace.InPlace, bool) {
	shared, ok := l.Store.(dir.Store)
	place := workspace.InPlace{Store: shared, Root: l.folder.Root(), Plan: l.Plan}
	if l.Plan.In != "" {
		place.Spare = run.Folder(l.Plan.In).Spare()
	}
	return place, ok
}

// unpack gets the run's folder ready for all nodes.
func (a *attempt) unpack(place workspace.InPlace) error {
	a.events.add(run.Event{Kind: run.Stepped, Text: run.StepUnpack})

	inputs := map[string]map[string]text.Raw{}
	for i := range a.Plan.Roles {
		role := &a.Plan.Roles[i]
		supplies, err := provision.Read(a.ctx, a.Store, a.Plan, plan.Node{Role: role})
		if err != nil {
			return err
		}
		inputs[role.Name] = supplies.Inputs
	}
	return place.Prepare(a.evicted, func(n plan.Node) map[string]text.Raw { return inputs[n.Role.Name] })
}

// changedNoFile reports whether the attempt is known to have written nothing that the next could go on from.
func (a *attempt) changedNoFile() bool {
	place, ok := a.inPlace()
	if !ok {
		return a.saves.isEmpty()
	}

	// The claim has the attempt's start by the filesystem's own clock.
	claim, err := os.Stat(place.Store.Path(a.folder.Attempt(a.number)))
	if err != nil {
		return false
	}
	ctx, cancel := context.WithTimeout(a.ctx, lookTimeout)
	defer cancel()
	return workspace.IsUntouched(ctx, place.Dir(), claim.ModTime())
}

// tidy removes what sortie had put in the folder of a run that will not go on.
func (l *leader) tidy() {
	place, ok := l.inPlace()
	if !ok {
		return
	}
	ctx, cancel := context.WithTimeout(l.ctx, tidyTimeout)
	defer cancel()

	if _, err := place.Tidy(ctx); err != nil {
		fmt.Fprintf(os.Stderr, "sortie: %v; `sortie gc` tries again\n", err)
	}
	if !provision.CheckInputs(ctx, l.Store, l.Plan) {
		fmt.Fprintln(os.Stderr, "sortie: an input has been written to, so the next submit sends it again")
	}
}
