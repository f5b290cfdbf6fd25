package plan

import (
	"encoding/json"
	"maps"
	"time"
)

// Target is what the target contributes to a run.
type Target struct {
	Name string `json:"name"`
	// Kind names the backend. Only package backend/all looks at it; everything else reads Traits.
	Kind   string `json:"kind"`
	Traits Traits `json:"traits,omitzero"`
	Setup  Setup  `json:"setup,omitzero"`
	// Cache is the folder of images, environments and inputs, as the target has resolved it.
	Cache string `json:"cache,omitempty"`
	// Engine, if set, is the container engine to use.
	Engine string `json:"engine,omitempty"`
	// BuildInJob is for sites that forbid builds on their login nodes.
	BuildInJob bool `json:"build_in_job,omitempty"`
	// Installer, if set, is the program that installs Python packages.
	Installer string `json:"installer,omitempty"`
	// Interface, if set, starts the name of the network interface over which nodes talk.
	Interface string `json:"interface,omitempty"`
	// NodeScratch, if set, is the folder for each node's temporary files. It may use ~ and variables.
	NodeScratch string `json:"node_scratch,omitempty"`
	// BusyGPUs, if set, says what a run does about GPUs that other programs use.
	BusyGPUs string `json:"busy_gpus,omitempty"`
	// Limits are those that the run was submitted under.
	Limits TargetLimits `json:"limits,omitzero"`
	// Options are stored beside the fields above, and not in an object of their own.
	Options Options `json:"-"`
}

// The values of Target.Installer.
const (
	Pip = "pip"
	UV  = "uv"
)

// The values of Target.BusyGPUs.
const (
	WaitForGPUs = "wait"
	ShareGPUs   = "share"
)

// SharesGPUs reports whether a run may take GPUs that other programs use. On the user's own machine, those are the user's.
func (t Target) SharesGPUs() bool {
	return t.BusyGPUs == ShareGPUs || t.BusyGPUs == "" && t.Traits.IsLocal
}

// Traits say how a kind of target differs from a plain host. A kind declares them, and the plan stores them.
type Traits struct {
	// IsLocal is set if jobs run on the user's own machine, with the user's own variables.
	IsLocal bool `json:"is_local,omitempty"`
	// LoginShell is set if a job starts from a login shell's variables.
	LoginShell bool `json:"login_shell,omitempty"`
	// HasLoginNode is set if jobs are checked and queued on one host, and run on others that share its files.
	HasLoginNode bool `json:"has_login_node,omitempty"`

	// MayEvict is set if a platform stands over the runner. It hands out GPUs and memory, and may stop the job.
	MayEvict bool `json:"may_evict,omitempty"`
	// Requeues is set if the platform queues a job again after it has stopped it, and users count on that.
	Requeues bool `json:"requeues,omitempty"`
	// QueuesTrials is set if a sweep's workers wait their turns, so that asking for many costs nothing.
	QueuesTrials bool `json:"queues_trials,omitempty"`
	// SendsMail is set if the platform can write to the user at a job's end.
	SendsMail bool `json:"sends_mail,omitempty"`
	// TimeStep, if set, is the unit in which the platform enforces a time limit by itself.
	TimeStep time.Duration `json:"time_step_ns,omitempty"`
	// DefaultTime bounds an attempt whose job sets no time limit.
	DefaultTime time.Duration `json:"default_time_ns,omitempty"`

	// PlatformStartsNodes is set if the leader cannot start the other nodes, and calls them through the store.
	// The user's machine has no route to such nodes.
	PlatformStartsNodes bool `json:"platform_starts_nodes,omitempty"`
	// PlatformForwards is set if the platform carries connections to those nodes all the same.
	PlatformForwards bool `json:"platform_forwards,omitempty"`
	// LeaderPort, if set, is the one port that the platform keeps open between nodes.
	LeaderPort int `json:"leader_port,omitempty"`
	// MachinePerNode is set if each node gets a new machine, which is billed and has nothing on it.
	MachinePerNode bool `json:"machine_per_node,omitempty"`
	// MachinesLinger is set if machines stay until they are deleted. Otherwise they go when the leader exits.
	MachinesLinger bool `json:"machines_linger,omitempty"`
	// PlatformRunsImage is set if the platform starts the job's container, and sortie needs no engine.
	PlatformRunsImage bool `json:"platform_runs_image,omitempty"`
	// DiskDiesWithRun is set if the store is a bucket, to which the job's files must be saved.
	DiskDiesWithRun bool `json:"disk_dies_with_run,omitempty"`
	// IsOffline is set if the machines cannot reach the internet.
	IsOffline bool `json:"is_offline,omitempty"`
	// HasTPUs is set if a role can get a TPU slice.
	HasTPUs bool `json:"has_tpus,omitempty"`
}

// Options are the settings that only a target's kind, or its store, understands.
// They are never changed in place, so copies of a plan can share them.
type Options map[string]json.RawMessage

// Decode fills the struct that into points to. A value of the wrong type leaves its field empty.
func (o Options) Decode(into any) {
	data, _ := json.Marshal(o) // Each value has been through a decoder or an encoder.
	_ = json.Unmarshal(data, into)
}

// With returns the options with the fields of a struct, or the entries of a map, over them.
func (o Options) With(values any) Options {
	merged := Options{}
	maps.Copy(merged, o)
	data, _ := json.Marshal(values) // Options are plain data.
	var added Options
	_ = json.Unmarshal(data, &added)
	maps.Copy(merged, added)
	if len(merged) == 0 {
		return nil
	}
	return merged
}

// Text returns an option that is a string, or else "".
func (o Options) Text(name string) string {
	var value string
	_ = json.Unmarshal(o[name], &value)
	return value
}

// targetFields is a Target without its methods.
type targetFields Target

// targetKeys are the keys of a Target's own fields.
var targetKeys = []string{
	"name", "kind", "traits", "setup", "cache", "engine", "build_in_job",
	"installer", "interface", "node_scratch", "busy_gpus", "limits",
}

// MarshalJSON implements json.Marshaler.
func (t Target) MarshalJSON() ([]byte, error) {
	return json.Marshal(t.Options.With(targetFields(t)))
}

// UnmarshalJSON implements json.Unmarshaler. Every key that it does not know is an option.
func (t *Target) UnmarshalJSON(data []byte) error {
	var fields targetFields
	if err := json.Unmarshal(data, &fields); err != nil {
		return err
	}
	if err := json.Unmarshal(data, &fields.Options); err != nil {
		return err
	}
	for _, key := range targetKeys {
		delete(fields.Options, key)
	}
	if len(fields.Options) == 0 {
		fields.Options = nil
	}
	*t = Target(fields)
	return nil
}
