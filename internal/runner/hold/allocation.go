package hold

import (
	"context"
	"errors"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
)

// An Allocation is a hold's, as a guest's leader may use it. The guest's nodes take the places of the hold's first.
type Allocation struct {
	backend.Allocation
	Store store.Store
	Hold  *run.Record
	// Nodes is how many the guest has.
	Nodes int
}

// Job implements backend.Allocation.
func (a Allocation) Job() (native string, requeues int) { return a.Hold.Owner.Native, 0 }

// Distributed implements backend.Allocation. A single node runs beside its leader, on the hold's first machine.
func (a Allocation) Distributed() bool { return a.Nodes > 1 && a.Allocation.Distributed() }

// Requeue implements backend.Allocation. The machines are not the guest's to give back.
func (Allocation) Requeue(context.Context) error { return errors.ErrUnsupported }

// AwaitPreemption implements backend.Forewarner.
func (a Allocation) AwaitPreemption(ctx context.Context) bool {
	forewarner, ok := a.Allocation.(backend.Forewarner)
	return ok && forewarner.AwaitPreemption(ctx)
}

// Verdict implements backend.Allocation. Where no platform has ended the hold, its leader has said why it ends.
func (a Allocation) Verdict(ctx context.Context) run.Reason {
	if verdict := a.Allocation.Verdict(ctx); verdict != "" {
		return verdict
	}
	return readEnding(ctx, a.Store, a.Hold.Folder())
}
