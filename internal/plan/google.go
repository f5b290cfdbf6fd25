package plan

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/sortie/sortie/internal/lib/text"
)

// Google holds a target's settings for Google Cloud. Any kind may have an Endpoint, for its gs:// inputs.
type Google struct {
	Project string `json:"project,omitempty"`
	Region  string `json:"region,omitempty"`
	Zone    string `json:"zone,omitempty"`
	// OwnBucket is set if sortie names the bucket, and so makes it.
	OwnBucket      bool   `json:"own_bucket,omitempty"`
	ServiceAccount string `json:"service_account,omitempty"`
	Endpoint       string `json:"endpoint,omitempty"`
	// InheritedRoles says that service accounts have roles that the project's policy does not show.
	InheritedRoles bool `json:"inherited_roles,omitempty"`
	// Unverified is set by a check that could not tell whether the machines will be able to reach Google and delete themselves.
	Unverified bool `json:"unverified,omitempty"`

	NoKeeper     bool   `json:"no_keeper,omitempty"`
	Network      string `json:"network,omitempty"`
	Subnet       string `json:"subnet,omitempty"`
	InternalOnly bool   `json:"internal_only,omitempty"`
	// Shielded turns Secure Boot on, and Tags are the network tags that firewall rules go by.
	Shielded bool     `json:"shielded,omitempty"`
	Tags     []string `json:"network_tags,omitempty"`
	// WebAccess gives a Vertex AI job a terminal in the console.
	WebAccess bool   `json:"web_access,omitempty"`
	BootImage string `json:"boot_image,omitempty"`
	Runtime   string `json:"runtime_version,omitempty"`
}

// IsCloud reports whether each node gets a machine of its own, and the store is a bucket.
func (t Target) IsCloud() bool { return t.Kind == Vertex || t.Kind == GCE }

// IsScheduled reports whether a platform stands over the runner, and may stop it or start it again.
func (t Target) IsScheduled() bool { return t.Kind == Slurm || t.IsCloud() }

// LogsIn reports whether a job starts from a login shell's variables.
func (t Target) LogsIn() bool { return t.Kind == SSH || t.Kind == Slurm }

// TimeLimit bounds one attempt. What is billed always has a bound.
func (p *Plan) TimeLimit() time.Duration {
	if p.Time == 0 && p.Target.IsCloud() {
		return 24 * time.Hour
	}
	return p.Time
}

// SaveTime is how long cloud machines may outlast a run's time limit, so that its last save is not cut off.
const SaveTime = 15 * time.Minute

// QueueLimit is how long a run waits for Google to find it machines.
func (p *Plan) QueueLimit() time.Duration { return cmp.Or(p.Limits.Queue, 30*time.Minute) }

// ArrivalLimit is how long the leader waits for every node.
func (p *Plan) ArrivalLimit() time.Duration {
	if p.Target.IsCloud() {
		return p.QueueLimit() + p.Limits.Arrival
	}
	return p.Limits.Arrival
}

// SupplyLimit is how much longer it waits for nodes that are getting their own supplies.
func (p *Plan) SupplyLimit() time.Duration {
	if p.Target.IsCloud() && p.NeedsSupplies() {
		return 2 * time.Hour
	}
	return 0
}

// MostAttempts is the most attempts that the job's own settings allow.
func (p *Plan) MostAttempts() int {
	if p.Resume != nil {
		return p.Resume.MaxAttempts + p.Retries
	}
	return 1 + p.Retries
}

// WantsTPUs reports whether any role asks for one.
func (p *Plan) WantsTPUs() bool {
	return slices.ContainsFunc(p.Roles, func(r Role) bool { return r.Resources.TPU != "" })
}

var callsR = text.Pattern(`(?m)^\s*(Rscript|R) `)

// NeedsR reports whether a role needs a machine that has R.
func (r *Role) NeedsR() bool {
	needs := r.Environment
	return needs.Conda == "" && (needs.R != "" || !needs.HasPython() && callsR().MatchString(r.Command.String()))
}

var tpuType = text.Pattern(`^(v\w+)-(\d+)$`)

// TPUShape returns the generation of the role's TPU slice, its hosts, and the chips on each.
// A role with no TPU has one host.
func (r Resources) TPUShape() (generation string, hosts, chips int) {
	m := tpuType().FindStringSubmatch(r.TPU)
	if m == nil {
		return "", 1, 0
	}
	chips, _ = strconv.Atoi(m[2])
	countsChips := m[1] == "v5litepod" || m[1] == "v6e"
	if !countsChips { // but cores, two to a chip
		chips /= 2
	}
	if hosts = max(1, chips/4); countsChips && chips <= 8 {
		hosts = 1
	}
	hosts = cmp.Or(r.TPUHosts, hosts)
	return m[1], hosts, max(1, chips/hosts)
}

// Hosts is the number of the role's nodes. `num_nodes` counts TPU slices, which may have several.
func (r *Role) Hosts() int {
	_, hosts, _ := r.Resources.TPUShape()
	return r.Nodes * hosts
}
