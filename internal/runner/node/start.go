package node

import (
	"context"
	"fmt"

	"github.com/sortie/sortie/internal/env/provision"
	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/runner/link"
)

// Start runs a node, in its role's image if it has one. args are its own flags.
func Start(evicted context.Context, c Config, args []string) error {
	self := c.Plan.Nodes()[c.Number]
	if c.inside() {
		return Run(evicted, c)
	}
	if c.CheckMachine != nil {
		if err := c.CheckMachine(evicted, self); err != nil && evicted.Err() == nil {
			c.tell(evicted, run.Imposed(run.ReasonSetupFailed, "%v", err))
			return err
		}
	}
	if c.Plan.Target.Traits.MachinePerNode && c.Plan.NeedsSupplies() {
		err := provision.EnsureOn(evicted, c.Store, shell.Current().Without(link.KeyVariable), c.Plan, c.Attempt, self)
		if process.StopAll(0); evicted.Err() != nil {
			return evicted.Err()
		}
		if err != nil {
			outcome := provision.Outcome(err)
			if outcome.Cause.Index = c.Number; len(c.Plan.Nodes()) > 1 {
				outcome.Message = fmt.Sprintf("%s: %s", self, outcome.Message)
			}
			c.tell(evicted, outcome)
			return err
		}
	}
	if c.Plan.Engages(self.Role) {
		return enter(evicted, c, args)
	}
	return Run(evicted, c)
}
