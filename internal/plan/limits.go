package plan

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/sortie/sortie/internal/lib/text"
)

// TimeLimit bounds one attempt. What is billed always has a bound.
func (p *Plan) TimeLimit() time.Duration {
	return cmp.Or(p.Time, p.Target.Traits.DefaultTime)
}

// SaveTime is how long cloud machines may outlast a run's time limit, so that its last save is not cut off.
const SaveTime = 15 * time.Minute

// QueueLimit is how long a run waits for a cloud to find it machines.
func (p *Plan) QueueLimit() time.Duration { return cmp.Or(p.Limits.Queue, 30*time.Minute) }

// ArrivalLimit is how long the leader waits for every node.
func (p *Plan) ArrivalLimit() time.Duration {
	if p.Target.Traits.PlatformStartsNodes {
		return p.QueueLimit() + p.Limits.Arrival
	}
	return p.Limits.Arrival
}

// SupplyLimit is how much longer it waits for nodes that are getting their own supplies.
func (p *Plan) SupplyLimit() time.Duration {
	if p.Target.Traits.MachinePerNode && p.NeedsSupplies() {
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
