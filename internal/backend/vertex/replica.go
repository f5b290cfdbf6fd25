package vertex

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/backend/googlecloud"
	"github.com/sortie/sortie/internal/cloud/google/machine"
	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
)

// This file is what a runner does inside a replica.

// A clusterSpec is what Vertex tells a replica of its job, in CLUSTER_SPEC.
type clusterSpec struct {
	// Cluster lists the addresses of each pool's replicas.
	Cluster map[string][]string
	Task    struct {
		Type  string
		Index int
	}
}

func join(_ context.Context, start backend.StartInfo) (backend.Position, error) {
	env := shell.Current()
	position := backend.Position{Allocation: allocation{}, Env: jobVariables(env), StopGrace: googlecloud.StopGrace}
	native, number, err := findReplica(start.Plan, env)
	if err != nil {
		return position, err // A position with an allocation lets the runner end the run with the error.
	}

	position.Allocation = allocation{
		OneHost:  backend.OneHost{Native: native},
		store:    start.Store,
		ownerKey: run.Folder(start.Plan.ID).Owner(),
		timeout:  timeoutOf(start.Plan),
	}
	nodes := len(start.Plan.Nodes())
	position.Worker = number / nodes
	position.Node = number % nodes
	return position, nil
}

// findReplica tells, from a replica's variables, which job it is in, and its place in Plan.Machines.
func findReplica(p *plan.Plan, env shell.Environ) (native string, number int, err error) {
	pools, _ := layOut(p) // The submit has checked it.
	var spec clusterSpec
	if err := json.Unmarshal([]byte(env["CLUSTER_SPEC"]), &spec); err != nil && len(pools) > 1 {
		return "", 0, fmt.Errorf("reading CLUSTER_SPEC: %w", err)
	}

	pool, _ := strconv.Atoi(strings.TrimPrefix(spec.Task.Type, "workerpool")) // A lone replica may be "chief".
	index := spec.Task.Index
	if pool < 0 || pool >= len(pools) || index < 0 || index >= len(pools[pool].machines) {
		return "", 0, fmt.Errorf("the plan has no replica %d of %s", index, spec.Task.Type)
	}

	// The first replica's name also tells two jobs apart, and outlasts a restart.
	first := cmp.Or(strings.Join(spec.Cluster["workerpool0"], ""), strings.Join(spec.Cluster["chief"], ""))
	return cmp.Or(env["CLOUD_ML_JOB_ID"], first), pools[pool].machines[index], nil
}

// allocation implements backend.Allocation.
type allocation struct {
	backend.OneHost
	store    store.Store
	ownerKey string
	timeout  time.Duration
}

// End implements backend.Allocation.
func (a allocation) End(ctx context.Context) (time.Time, error) {
	var owner run.Owner
	if err := store.GetJSON(ctx, a.store, a.ownerKey, &owner); err != nil {
		return time.Time{}, err
	}
	end := owner.Time.Add(a.timeout)
	if !time.Now().Before(end) { // The job is still here, so Vertex has not counted some of that time.
		return time.Time{}, nil
	}
	return end, nil
}

func checkMachine(ctx context.Context, node plan.Node) error {
	const fix = "the image must be able to run /usr/local/nvidia/bin/nvidia-smi, which needs glibc"
	found, _ := machine.Fit(node.Role.Resources, machine.Vertex) // The submit has checked it.
	return googlecloud.CheckGPUs(ctx, node, found, fix)
}

// jobVariables returns what a replica's own variables lack for a job: the GPU's driver, which Vertex only mounts.
func jobVariables(env shell.Environ) shell.Environ {
	return env.Without("TF_CONFIG").With(shell.Environ{
		"PATH":            env["PATH"] + ":/usr/local/nvidia/bin",
		"LD_LIBRARY_PATH": strings.TrimPrefix(env["LD_LIBRARY_PATH"]+":/usr/local/nvidia/lib64", ":"),
	})
}
