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
// evicted ends when the node is sent TERM.
func Start(evicted context.Context, c Config, args []string) error {
	if c.isInContainer() { // The process outside has done the rest.
		return runHere(evicted, c)
	}
	if c.CheckMachine != nil {
		if err := c.CheckMachine(evicted, c.planned()); err != nil && evicted.Err() == nil {
			c.tellLeader(evicted, run.Imposed(run.ReasonSetupFailed, "%v", err))
			return err
		}
	}
	if c.Plan.Target.Traits.MachinePerNode && c.Plan.NeedsSupplies() {
		if err := c.getSupplies(evicted); err != nil {
			return err
		}
	}

	if c.Plan.Engages(c.planned().Role) {
		return runInContainer(evicted, c, args)
	}
	return runHere(evicted, c)
}

// getSupplies gets what the node needs onto a machine of its own, and tells the leader if that fails.
func (c Config) getSupplies(evicted context.Context) error {
	env := shell.Current().Without(link.KeyVariable)
	err := provision.EnsureOn(evicted, c.Store, env, c.Plan, c.Attempt, c.planned())
	process.StopAll(0)
	if evicted.Err() != nil {
		return evicted.Err()
	}
	if err == nil {
		return nil
	}

	outcome := provision.Outcome(err)
	outcome.Cause.Index = c.Number
	if len(c.Plan.Nodes()) > 1 {
		outcome.Message = fmt.Sprintf("%s: %s", c.planned(), outcome.Message)
	}
	c.tellLeader(evicted, outcome)
	return err
}
