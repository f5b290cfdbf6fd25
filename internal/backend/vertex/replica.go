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
	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
)

// Allocation implements backend.Allocation inside a replica.
type Allocation struct {
	backend.OneHost
	store   store.Store
	owner   string
	timeout time.Duration
}

// findReplica tells, from a replica's variables, which job it is, and its place in Plan.Machines.
func findReplica(s store.Store, p *plan.Plan, env shell.Environ) (a Allocation, node int, err error) {
	var spec struct {
		Cluster map[string][]string
		Task    struct {
			Type  string
			Index int
		}
	}
	pools, _ := layOut(p)
	if err := json.Unmarshal([]byte(env["CLUSTER_SPEC"]), &spec); err != nil && len(pools) > 1 {
		return a, 0, fmt.Errorf("reading CLUSTER_SPEC: %w", err)
	}
	pool, _ := strconv.Atoi(strings.TrimPrefix(spec.Task.Type, "workerpool")) // a lone replica may be "chief"
	if pool < 0 || pool >= len(pools) || spec.Task.Index < 0 || spec.Task.Index >= len(pools[pool].machines) {
		return a, 0, fmt.Errorf("the plan has no replica %d of %s", spec.Task.Index, spec.Task.Type)
	}
	// The first replica's name also tells two jobs apart, and outlasts a restart.
	native := cmp.Or(env["CLOUD_ML_JOB_ID"], strings.Join(spec.Cluster["workerpool0"], ""), strings.Join(spec.Cluster["chief"], ""))
	a = Allocation{OneHost: backend.OneHost{Native: native}, store: s, owner: run.Folder(p.ID).Owner(), timeout: Timeout(p)}
	return a, pools[pool].machines[spec.Task.Index], nil
}

// End implements backend.Allocation.
func (a Allocation) End(ctx context.Context) (time.Time, error) {
	var owner run.Owner
	err := store.GetJSON(ctx, a.store, a.owner, &owner)
	if end := owner.Time.Add(a.timeout); time.Now().Before(end) {
		return end, err
	}
	return time.Time{}, err // the job is still here, so Vertex has not counted some of that time
}

// jobVariables returns what a replica's own variables lack for a job: the GPU's driver, which Vertex only mounts.
func jobVariables(env shell.Environ) shell.Environ {
	return env.Without("TF_CONFIG").With(shell.Environ{
		"PATH":            env["PATH"] + ":/usr/local/nvidia/bin",
		"LD_LIBRARY_PATH": strings.TrimPrefix(env["LD_LIBRARY_PATH"]+":/usr/local/nvidia/lib64", ":"),
	})
}
