// Package plan is the plain data that says what a run does. The client makes a
// plan; everything after that only reads it.
package plan

import (
	"slices"
	"strings"
	"time"

	"github.com/sortie/sortie/internal/lib/text"
)

// A Plan is stored as runs/<id>/plan.json.
type Plan struct {
	ID      string    `json:"id"`
	Name    string    `json:"name"`
	Created time.Time `json:"created"`
	Target  Target    `json:"target"`
	// Runner is the file name, holding its hash, of the runner that executes the plan.
	Runner string `json:"runner,omitempty"`
	// StaticRunner names the runner for containers, if Runner is the client's own program.
	StaticRunner string   `json:"static_runner,omitempty"`
	Snapshot     Snapshot `json:"snapshot"`
	GitCommit    string   `json:"git_commit,omitempty"`
	// GitDirty says whether the project differed from that commit, if git was there to tell.
	GitDirty *bool `json:"git_dirty,omitempty"`
	// Git is set if git was there, and lets git work in the job.
	Git *Git `json:"git,omitempty"`
	// PythonPath is the folder of the snapshot that holds the project's own package.
	PythonPath string `json:"python_path,omitempty"`
	// Roles has the primary first, if there is one.
	Roles []Role `json:"roles"`
	// Time bounds one attempt. Zero leaves that to the target.
	Time    time.Duration `json:"time_ns,omitempty"`
	Resume  *Resume       `json:"resume,omitempty"`
	Retries int           `json:"retries,omitempty"`
	Sweep   *Sweep        `json:"sweep,omitempty"`
	// MetricPatterns are regular expressions that find metrics in the log.
	MetricPatterns []string `json:"metric_patterns,omitempty"`
	// Interactive is set if a user's shell takes the place of the processes.
	Interactive bool `json:"interactive,omitempty"`
	// Hold, if set, makes it a run that keeps its allocation for others. It is then also Interactive.
	Hold *Hold `json:"hold,omitempty"`
	// In is the id of the hold that the run is a guest of, if it has no allocation of its own.
	In string `json:"in,omitempty"`
	// TakesInput is set if the client feeds the standard input of the first process.
	TakesInput bool `json:"takes_input,omitempty"`
	// Workspace is Shared or PerNode. It is empty in a plan of format 1, whose nodes each had a private copy.
	Workspace string `json:"workspace,omitempty"`
	// SbatchOptions are the run's own. They come after the target's.
	SbatchOptions []string `json:"sbatch_options,omitempty"`
	// Packed asks for a plain Slurm job even if the roles' shapes differ.
	Packed bool   `json:"packed,omitempty"`
	Limits Limits `json:"limits"`
	// SecretFiles are the env files, and SecretJobFile the job file, in which a rerun finds the secrets again.
	// They are on the submitting machine.
	SecretFiles   []text.Raw `json:"secret_files,omitempty"`
	SecretJobFile text.Raw   `json:"secret_job_file,omitempty"`
	// RerunOf is the run that the code came from; with Inherits, so did the files.
	RerunOf  string `json:"rerun_of,omitempty"`
	Inherits bool   `json:"inherits,omitempty"`
	// After lists the runs that this one builds on. From is the Run of the one whose files it starts with, if any.
	After []Earlier `json:"after,omitempty"`
	From  string    `json:"from,omitempty"`
	// NeedsClient is set if the run waits, and starts only while a client follows it.
	NeedsClient bool   `json:"needs_client,omitempty"`
	Notify      Notify `json:"notify,omitzero"`
}

// FormatVersion implements store.Versioned.
// It keeps a sortie that knows only format 1 from looking for the run's files in the wrong place.
func (Plan) FormatVersion() int { return 2 }

// The kinds of workspace.
const (
	// Shared gives all nodes one working folder.
	Shared = "shared"
	// PerNode gives each node a working folder of its own.
	PerNode = "per-node"
)

// SharesFolder reports whether nodes see each other's files as they are written.
func (p *Plan) SharesFolder() bool {
	return p.Workspace != PerNode && !p.Target.Traits.DiskDiesWithRun
}

// Folders is how many working folders the run has.
func (p *Plan) Folders() int {
	if p.Workspace == PerNode {
		return len(p.Nodes())
	}
	return 1
}

// Setup prepares a node's environment: modules, then variables, then steps.
type Setup struct {
	Modules []string   `json:"modules,omitempty"`
	Envs    []Env      `json:"envs,omitempty"`
	Steps   []text.Raw `json:"steps,omitempty"`
}

// An Env is a variable. In its value ${NAME} expands on the node and $$ is a dollar.
type Env struct {
	Name  string   `json:"name"`
	Value text.Raw `json:"value"`
}

// A Role is a set of processes that run one command.
type Role struct {
	Name         string    `json:"name"`
	Primary      bool      `json:"primary,omitempty"`
	Nodes        int       `json:"num_nodes"`
	ProcsPerNode int       `json:"procs_per_node"`
	Launch       Launch    `json:"launch,omitempty"`
	Resources    Resources `json:"resources,omitzero"`
	Setup        Setup     `json:"setup,omitzero"`
	Command      Command   `json:"command,omitzero"`
	Framework    string    `json:"framework,omitempty"`
	TaskType     string    `json:"task_type,omitempty"`
	// Restarts is how often a process may fail before its failure ends the attempt.
	Restarts int `json:"restarts,omitempty"`
	// Services run beside the role's first process.
	Services []Service `json:"services,omitempty"`
	Needs
}

// The frameworks whose rendezvous sortie sets up.
const (
	Torch      = "torch"
	Lightning  = "lightning"
	TensorFlow = "tensorflow"
	JAX        = "jax"
	Ray        = "ray"
	// NoFramework keeps one from being inferred from the command.
	NoFramework = "none"
)

// A Command is a script for the shell, or else words that are run without one.
type Command struct {
	Script text.Raw   `json:"script,omitempty"`
	Words  []text.Raw `json:"words,omitempty"`
	// Args are a script's "$@".
	Args []text.Raw `json:"args,omitempty"`
}

// IsZero reports whether there is nothing to run.
func (c Command) IsZero() bool { return c.Script == "" && len(c.Words) == 0 }

// String returns the command as it could be typed.
func (c Command) String() string {
	if c.Script != "" {
		return strings.TrimSpace(string(c.Script))
	}
	return text.Quote(text.Convert[string](c.Words)...)
}

// Resources is what one node of a role needs. Zero leaves a value to the target.
type Resources struct {
	CPUs      int    `json:"cpus,omitempty"`
	Memory    int64  `json:"memory_bytes,omitempty"`
	GPUs      int    `json:"gpus,omitempty"`
	GPUType   string `json:"gpu_type,omitempty"`
	Partition string `json:"partition,omitempty"`

	// These narrow down a cluster's nodes, and are spelled as sbatch takes them.
	Constraint  string `json:"constraint,omitempty"`
	Exclude     string `json:"exclude,omitempty"`
	Reservation string `json:"reservation,omitempty"`

	// The rest is for clouds. TPU is a type as its API names it, such as v2-8.
	Spot         bool   `json:"spot,omitempty"`
	InstanceType string `json:"instance_type,omitempty"`
	Disk         int64  `json:"disk_bytes,omitempty"`
	BootImage    string `json:"boot_image,omitempty"`
	TPU          string `json:"tpu,omitempty"`
	TPUHosts     int    `json:"tpu_hosts,omitempty"`
	Runtime      string `json:"runtime_version,omitempty"`
}

// A Service is a side process, whose end does not end the run.
type Service struct {
	Name    string  `json:"name"`
	Command Command `json:"command"`
	Port    int     `json:"port,omitempty"`
}

// Resume lets a run go on after a time limit, a preemption or a lost node.
type Resume struct {
	// Signal, such as USR1, is sent Grace before the limit. If empty, none is.
	Signal      string        `json:"signal,omitempty"`
	Grace       time.Duration `json:"grace_ns,omitempty"`
	MaxAttempts int           `json:"max_attempts"`
}

// DefaultMaxAttempts bounds a run that does not say.
const DefaultMaxAttempts = 10

// Limits are the runner's adjustable bounds.
type Limits struct {
	// MirrorBytes and MirrorFiles, unless they are 0, bound what is saved to a bucket while the job runs.
	MirrorBytes int64 `json:"mirror_cap_bytes,omitempty"`
	MirrorFiles int   `json:"mirror_cap_files,omitempty"`
	// MirrorInterval is how long a change may wait for the files around it to settle.
	MirrorInterval time.Duration `json:"mirror_interval_ns"`
	// Arrival is how long the leader waits for every node to appear.
	Arrival time.Duration `json:"arrival_ns"`
	// Silence is how long a link may carry nothing before it counts as lost.
	Silence time.Duration `json:"silence_ns"`
	// Stall, unless it is 0, is how long an attempt may make no progress before it is ended.
	Stall time.Duration `json:"stall_ns,omitempty"`
	// Queue is read through Plan.QueueLimit.
	Queue time.Duration `json:"queue_ns,omitempty"`
}

// DefaultLimits holds the bounds of a job that sets none.
var DefaultLimits = Limits{MirrorInterval: time.Minute, Arrival: 5 * time.Minute, Silence: 45 * time.Second}

// A Snapshot names the frozen code of a run.
type Snapshot struct {
	// ID hashes paths, modes and contents, and nothing about where they are stored.
	ID       string `json:"id"`
	Manifest Blob   `json:"manifest"`
	// Packs lists every pack that the snapshot needs, which pins them against gc.
	Packs []string `json:"packs"`
	Files int      `json:"files"`
	Bytes int64    `json:"bytes"`
}

// A Blob is a run of bytes in a pack's decompressed stream.
type Blob struct {
	Hash   string `json:"hash"`
	Pack   string `json:"pack"`
	Offset int64  `json:"offset"`
	Size   int64  `json:"size"`
}

// MayRepeat reports whether the run can have a second attempt.
func (p *Plan) MayRepeat() bool { return p.Resume != nil || p.Retries > 0 }

// WantsGPUs reports whether any role asks for a GPU.
func (p *Plan) WantsGPUs() bool {
	return slices.ContainsFunc(p.Roles, func(r Role) bool { return r.Resources.GPUs > 0 })
}

// GPUDemand returns how many GPUs all of a run's nodes need, and the first type that a role names.
func (p *Plan) GPUDemand() (count int, kind string) {
	for _, role := range p.Roles {
		count += role.Nodes * role.Resources.GPUs
		if kind == "" {
			kind = role.Resources.GPUType
		}
	}
	return count, kind
}

// Decides reports whether the run waits for this role to finish.
func (p *Plan) Decides(r *Role) bool { return r.Primary || !p.Roles[0].Primary }

// MaxAttempts is how many attempts may begin because the platform cut one short.
func (p *Plan) MaxAttempts() int {
	if p.Resume != nil {
		return p.Resume.MaxAttempts
	}
	return DefaultMaxAttempts
}
