package backend

import (
	"context"

	"github.com/sortie/sortie/internal/plan"
)

// An AgentStarter has no host, and can give a run's agent a small machine of its own.
type AgentStarter interface {
	// StartsAgent reports whether a run with this plan gets such a machine.
	StartsAgent(p *plan.Plan) bool
	// StartAgent makes that machine of a request, and none of the others. It returns
	// once the agent is at work, or else leaves no machine. It may be repeated.
	StartAgent(ctx context.Context, r Request) error
}
