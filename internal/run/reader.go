package run

import (
	"context"

	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/store"
)

// A Reader reads runs that any release may have stored. The runner needs none, since a plan pins its own.
type Reader struct {
	Store store.Store
	// TraitsOf returns a target's traits, which a stored plan may lack.
	TraitsOf func(plan.Target) plan.Traits
}

// Plan returns a run's plan.
func (r Reader) Plan(ctx context.Context, id string) (*plan.Plan, error) {
	p, err := ReadPlan(ctx, r.Store, id)
	if err != nil {
		return nil, err
	}
	p.Target.Traits = r.TraitsOf(p.Target)
	return p, nil
}

// Record returns a run's record.
func (r Reader) Record(ctx context.Context, id string) (*Record, error) {
	p, err := r.Plan(ctx, id)
	if err != nil {
		return nil, err
	}
	return readRecord(ctx, r.Store, p)
}
