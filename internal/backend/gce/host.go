package gce

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"cloud.google.com/go/compute/metadata"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
)

// Allocation implements backend.Allocation on one of a run's machines.
type Allocation struct {
	backend.OneHost
}

// findHost tells this host's place in Plan.Machines, given that of its slice's first.
func findHost(ctx context.Context, p *plan.Plan, first int) (Allocation, int, error) {
	a, r := Allocation{backend.OneHost{Native: Native(p.ID)}}, p.Machines()[first].Role.Resources
	if r.TPU == "" {
		return a, first, nil
	}
	endpoints, err := metadata.InstanceAttributeValueWithContext(ctx, "worker-network-endpoints")
	_, hosts, _ := r.TPUShape()
	if found := strings.Count(endpoints, ",") + 1; err == nil && found != hosts {
		return a, 0, problem.Errorf(problem.CloudRequestInvalid, "this tpu-%s has %d hosts, and the run was planned for %d", r.TPU, found, hosts).
			WithFix("add `tpu_hosts: %d` to its resources", found)
	}
	if hosts == 1 {
		return a, first, nil
	}
	number, err := metadata.InstanceAttributeValueWithContext(ctx, "agent-worker-number")
	index, _ := strconv.Atoi(strings.TrimSpace(number))
	if err == nil && (index < 0 || index >= hosts) {
		err = fmt.Errorf("a slice of %d hosts has no host %s", hosts, number)
	}
	return a, first + index, err
}

// Verdict implements backend.Allocation.
func (Allocation) Verdict(ctx context.Context) run.Reason {
	if answer, _ := metadata.GetWithContext(ctx, "instance/preempted"); strings.TrimSpace(answer) == "TRUE" {
		return run.ReasonPreempted
	}
	return ""
}
