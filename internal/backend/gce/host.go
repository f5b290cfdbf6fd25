package gce

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"cloud.google.com/go/compute/metadata"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/backend/googlecloud"
	"github.com/sortie/sortie/internal/cloud/google/machine"
	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/trace"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
)

// This file is what a runner does on one of a run's machines.

// longStopGrace is how long the job has after TERM on a Spot VM, which gets 150 s of notice.
const longStopGrace = 40 * time.Second

// hasLongNotice reports whether each machine of a run that Google can preempt is told two minutes ahead. A TPU is not.
func hasLongNotice(p *plan.Plan) bool { return wantsSpot(p) && !p.WantsTPUs() }

// join takes the placement for the number, in Plan.Machines, of this VM or of this slice's first host.
func join(ctx context.Context, start backend.StartInfo) (backend.Position, error) {
	position := backend.Position{Env: shell.Current(), StopGrace: googlecloud.StopGrace}
	if hasLongNotice(start.Plan) {
		position.StopGrace = longStopGrace
	}
	first, err := strconv.Atoi(start.Placement)
	if err != nil {
		return position, fmt.Errorf("reading the machine's number: %w", err)
	}

	// A position with an allocation lets the runner end the run with the error.
	position.Allocation = allocation{backend.OneHost{Native: nativeID(start.Plan.ID)}}
	index, err := hostIndex(ctx, start.Plan.Machines()[first].Role.Resources)
	if err != nil {
		return position, err
	}
	nodes := len(start.Plan.Nodes())
	position.Worker = (first + index) / nodes
	position.Node = (first + index) % nodes
	return position, nil
}

// hostIndex returns this host's place in its TPU slice. A VM's is 0.
func hostIndex(ctx context.Context, r plan.Resources) (int, error) {
	if r.TPU == "" {
		return 0, nil
	}
	_, hosts, _ := r.TPUShape()
	if endpoints, err := askMetadata(ctx, "instance/attributes/worker-network-endpoints"); err == nil {
		if found := strings.Count(endpoints, ",") + 1; found != hosts {
			const message = "this tpu-%s has %d hosts, and the run was planned for %d"
			return 0, problem.Errorf(problem.CloudRequestInvalid, message, r.TPU, found, hosts).
				WithFix("add `tpu_hosts: %d` to its resources", found)
		}
	}
	if hosts == 1 {
		return 0, nil
	}

	number, err := askMetadata(ctx, "instance/attributes/agent-worker-number")
	if err != nil {
		return 0, err
	}
	index, err := strconv.Atoi(number)
	if err != nil || index < 0 || index >= hosts {
		return 0, fmt.Errorf("a slice of %d hosts has no host %s", hosts, number)
	}
	return index, nil
}

// askMetadata returns what the machine's metadata server has at a path.
func askMetadata(ctx context.Context, path string) (string, error) {
	call := trace.Begin(trace.Cloud, "get metadata", "path", path)
	answer, err := metadata.GetWithContext(ctx, path)
	call.End(err)
	return strings.TrimSpace(answer), err
}

// allocation implements backend.Allocation.
type allocation struct {
	backend.OneHost
}

// Verdict implements backend.Allocation.
func (allocation) Verdict(ctx context.Context) run.Reason {
	answer, _ := askMetadata(ctx, "instance/preempted") // With no answer there is no verdict.
	if answer == "TRUE" {
		return run.ReasonPreempted
	}
	return ""
}

func checkMachine(ctx context.Context, node plan.Node) error {
	found, _ := machine.Fit(node.Role.Resources, machine.Compute) // The submit has checked it.
	return googlecloud.CheckGPUs(ctx, node, found, "the boot_image must have an NVIDIA driver for that model")
}
