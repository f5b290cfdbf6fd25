package slurm

import (
	"context"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/env/gpu"
	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/dir"
)

// Kind is a Slurm cluster, reached over ssh or from its login node.
var Kind = backend.Kind{
	Name:     "slurm",
	Platform: "Slurm",
	Traits: plan.Traits{
		LoginShell:   true,
		HasLoginNode: true,
		MayEvict:     true,
		Requeues:     true,
		QueuesTrials: true,
		SendsMail:    true,
		TimeStep:     time.Minute,
	},
	Polling: backoff.Backoff{Min: time.Second, Max: time.Minute},

	Keys: keys,

	Open:   open,
	Draft:  draft,
	Detect: detect,

	Join:     join,
	OwnNodes: ownNodes,
}

func open(_ backend.Config, s store.Store, host *backend.Host) backend.Backend {
	return New(s.(dir.Store), host.LoginEnv, host.JobEnv)
}

// draft returns the request as far as it can be made without asking the cluster.
func draft(c backend.Config, p *plan.Plan) backend.Request {
	drafted := *p
	drafted.Runner = "runner" // Only the target knows the real name.
	batch, _ := cluster{}.buildJob(c.Root, &drafted, run.Key{Run: p.ID})
	return batch.request
}

func detect(ctx context.Context, t plan.Target, host *backend.Host, root string) (*backend.Overview, problem.List) {
	return New(dir.Store(root), host.LoginEnv, host.JobEnv).Survey(ctx, t)
}

func join(ctx context.Context, start backend.StartInfo) (backend.Position, error) {
	// This drops the variables that the job must not inherit, so they are read after it.
	alloc := newAllocation(ctx, start.Store.(dir.Store), run.Key{Run: start.Plan.ID}, start.Placement)
	env := shell.Current()
	if alloc.seesOthersGPUs(ctx, start.Plan, env) {
		alloc.hidesGPUs = true
		env[gpu.Visible] = ""
	}
	return backend.Position{
		Allocation: alloc,
		Env:        env,
		Worker:     atoi(env["SLURM_ARRAY_TASK_ID"]),
		Workers:    atoi(env["SLURM_ARRAY_TASK_COUNT"]),
	}, nil
}
