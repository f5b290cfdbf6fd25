package slurm

import (
	"context"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/yamlfile"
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

func detect(ctx context.Context, t plan.Target, host *backend.Host) (*backend.Overview, problem.List) {
	return New("", host.LoginEnv, host.JobEnv).Survey(ctx, t) // A survey uses no store.
}

func join(ctx context.Context, start backend.StartInfo) (backend.Position, error) {
	// This drops the variables that the job must not inherit, so they are read after it.
	alloc := newAllocation(ctx, start.Store.(dir.Store), run.Key{Run: start.Plan.ID}, start.Placement)
	env := shell.Current()
	return backend.Position{
		Allocation: alloc,
		Env:        env,
		Worker:     atoi(env["SLURM_ARRAY_TASK_ID"]),
		Workers:    atoi(env["SLURM_ARRAY_TASK_COUNT"]),
	}, nil
}

// targetOptions are a Slurm target's own.
type targetOptions struct {
	Partition     string   `json:"partition,omitempty"`
	Account       string   `json:"account,omitempty"`
	QOS           string   `json:"qos,omitempty"`
	SbatchOptions []string `json:"sbatch_options,omitempty"`
	Packed        bool     `json:"packed,omitempty"`
	// Cluster identifies the cluster that has the job. The submit sets it.
	Cluster string `json:"cluster,omitempty"`
}

func optionsOf(t plan.Target) targetOptions {
	var options targetOptions
	t.Options.Decode(&options)
	return options
}

// setting returns the Read of a key that goes into targetOptions.
func setting(read func(n yamlfile.Node, o *targetOptions)) func(yamlfile.Node, *backend.Config) {
	return func(n yamlfile.Node, c *backend.Config) {
		var options targetOptions
		read(n, &options)
		c.Options = c.Options.With(options)
	}
}

var keys = []backend.Key{
	{
		Name:   "partition",
		Usage:  "the default Slurm `partition`",
		PerRun: true,
		Read: setting(func(n yamlfile.Node, o *targetOptions) {
			o.Partition = yamlfile.As(n, yamlfile.ParseWord)
		}),
	},
	{
		Name:   "account",
		Usage:  "the default Slurm `account`",
		PerRun: true,
		Read: setting(func(n yamlfile.Node, o *targetOptions) {
			o.Account = yamlfile.As(n, yamlfile.ParseWord)
		}),
	},
	{
		Name:   "qos",
		Usage:  "the default Slurm `QOS`",
		PerRun: true,
		Read: setting(func(n yamlfile.Node, o *targetOptions) {
			o.QOS = yamlfile.As(n, yamlfile.ParseWord)
		}),
	},
	{
		Name:  "sbatch_options",
		Usage: "an `option` for sbatch, as in --sbatch-option=--constraint=v100",
		Flag:  "sbatch-option",
		Form:  backend.List,
		Read: setting(func(n yamlfile.Node, o *targetOptions) {
			o.SbatchOptions = n.Texts()
		}),
	},
	{
		Name:  "layout",
		Usage: "`packed`, if the site forbids heterogeneous jobs",
		Read: setting(func(n yamlfile.Node, o *targetOptions) {
			o.Packed = n.OneOf("auto", "packed") == "packed"
		}),
	},
}
