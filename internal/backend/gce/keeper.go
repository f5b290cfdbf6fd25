package gce

import (
	"context"
	"errors"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/plan"
)

var _ backend.AgentStarter = (*Backend)(nil)

// StartsAgent implements backend.AgentStarter.
func (*Backend) StartsAgent(p *plan.Plan) bool { return hasKeeper(p) }

// StartAgent implements backend.AgentStarter. It does not store the request, so no machine counts as lost.
func (b *Backend) StartAgent(ctx context.Context, r backend.Request) error {
	orders, err := ordersOf(r)
	if err != nil {
		return err
	}
	if len(orders) == 0 || !orders[0].machine().isKeeper() {
		return errors.New("the request has no keeper")
	}
	keeper := orders[0]
	if err := b.startKeeper(ctx, r.Key, keeper); err != nil {
		removeErr := b.remove(context.WithoutCancel(ctx), keeper.machine())
		return withMachinesLeft(err, removeErr)
	}
	return nil
}
