package slurm

import (
	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/lib/yamlfile"
	"github.com/sortie/sortie/internal/plan"
)

// targetOptions are a Slurm target's own.
type targetOptions struct {
	Partition  string `json:"partition,omitempty"`
	Account    string `json:"account,omitempty"`
	QOS        string `json:"qos,omitempty"`
	Constraint string `json:"constraint,omitempty"`

	// These are the defaults for nodes with GPUs.
	GPUPartition  string `json:"gpu_partition,omitempty"`
	GPUConstraint string `json:"gpu_constraint,omitempty"`
	GPUType       string `json:"gpu_type,omitempty"`

	// These say in which form the site wants to be asked.
	GPURequest    string `json:"gpu_request,omitempty"`
	MemoryRequest string `json:"memory_request,omitempty"`
	TaskRequest   string `json:"task_request,omitempty"`

	SbatchOptions []string `json:"sbatch_options,omitempty"`
	Packed        bool     `json:"packed,omitempty"`
	SkipTest      bool     `json:"skip_sbatch_test,omitempty"`
	// Cluster identifies the cluster that has the job. The submit sets it.
	Cluster string `json:"cluster,omitempty"`
}

// The forms of a request.
const (
	byGres  = "gres"
	perNode = "per-node"
	// byConstraint asks for the number of GPUs as byGres does, and for their type as a feature of the node.
	byConstraint = "constraint"
	notAtAll     = "none"
)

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

func word(n yamlfile.Node) string { return yamlfile.As(n, yamlfile.ParseWord) }

var keys = []backend.Key{
	{
		Name:   "partition",
		Usage:  "the default Slurm `partition`",
		PerRun: true,
		Read:   setting(func(n yamlfile.Node, o *targetOptions) { o.Partition = word(n) }),
	},
	{
		Name:   "account",
		Usage:  "the default Slurm `account`",
		PerRun: true,
		Read:   setting(func(n yamlfile.Node, o *targetOptions) { o.Account = word(n) }),
	},
	{
		Name:   "qos",
		Usage:  "the default Slurm `QOS`",
		PerRun: true,
		Read:   setting(func(n yamlfile.Node, o *targetOptions) { o.QOS = word(n) }),
	},
	{
		Name:  "constraint",
		Usage: "the `features` that nodes must have, if the job names none",
		Read:  setting(func(n yamlfile.Node, o *targetOptions) { o.Constraint = word(n) }),
	},
	{
		Name:   "gpu_partition",
		Usage:  "the default `partition` for nodes with GPUs",
		PerRun: true,
		Read:   setting(func(n yamlfile.Node, o *targetOptions) { o.GPUPartition = word(n) }),
	},
	{
		Name:  "gpu_constraint",
		Usage: "the default `features` for nodes with GPUs",
		Read:  setting(func(n yamlfile.Node, o *targetOptions) { o.GPUConstraint = word(n) }),
	},
	{
		Name:  "gpu_type",
		Usage: "the `type` of GPU for a job that gives only a number",
		Read:  setting(func(n yamlfile.Node, o *targetOptions) { o.GPUType = word(n) }),
	},
	{
		Name:  "gpu_request",
		Usage: "the `form` in which Slurm is asked for GPUs: gres, per-node, constraint or none (default gres)",
		Read: setting(func(n yamlfile.Node, o *targetOptions) {
			o.GPURequest = n.OneOf(byGres, perNode, byConstraint, notAtAll)
		}),
	},
	{
		Name:  "memory_request",
		Usage: "`none`, if the site refuses a request for memory",
		Read:  setting(func(n yamlfile.Node, o *targetOptions) { o.MemoryRequest = n.OneOf(perNode, notAtAll) }),
	},
	{
		Name:  "task_request",
		Usage: "`per-node`, if the site wants a number of tasks",
		Read:  setting(func(n yamlfile.Node, o *targetOptions) { o.TaskRequest = n.OneOf(notAtAll, perNode) }),
	},
	{
		Name:  "sbatch_options",
		Usage: "an `option` for sbatch, as in --sbatch-option=--exclusive",
		Flag:  "sbatch-option",
		Form:  backend.List,
		Read:  setting(func(n yamlfile.Node, o *targetOptions) { o.SbatchOptions = n.Texts() }),
	},
	{
		Name:   "skip_sbatch_test",
		Usage:  "never ask sbatch --test-only before a submit",
		Form:   backend.Switch,
		PerRun: true,
		Read:   setting(func(n yamlfile.Node, o *targetOptions) { o.SkipTest = n.Bool() }),
	},
	{
		Name:  "layout",
		Usage: "`packed`, if the site forbids heterogeneous jobs",
		Read:  setting(func(n yamlfile.Node, o *targetOptions) { o.Packed = n.OneOf("auto", "packed") == "packed" }),
	},
}
