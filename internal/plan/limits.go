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

// SupplyLimit is how much longer the leader waits for nodes that get their own images, environments and inputs.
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

// WantsTPUs reports whether any role asks for a TPU.
func (p *Plan) WantsTPUs() bool {
	return slices.ContainsFunc(p.Roles, func(r Role) bool { return r.Resources.TPU != "" })
}

var callsR = text.Pattern(`(?m)^\s*(Rscript|R) `)

// NeedsR reports whether a role needs a machine that has R.
func (r *Role) NeedsR() bool {
	needs := r.Environment
	switch {
	case needs.Conda != "": // A conda environment brings its own.
		return false
	case needs.R != "":
		return true
	}
	return !needs.HasPython() && callsR().MatchString(r.Command.String())
}

var tpuType = text.Pattern(`^(v\w+)-(\d+)$`)

// TPUShape returns the generation of the role's TPU slice, its hosts, and the chips on each.
// A role with no TPU has one host.
func (r Resources) TPUShape() (generation string, hosts, chips int) {
	match := tpuType().FindStringSubmatch(r.TPU)
	if match == nil {
		return "", 1, 0
	}
	generation = match[1]

	// The number in a type counts chips in these generations. In the others it counts cores, two to a chip.
	countsChips := generation == "v5litepod" || generation == "v6e"
	allChips, _ := strconv.Atoi(match[2])
	if !countsChips {
		allChips /= 2
	}

	switch {
	case r.TPUHosts != 0:
		hosts = r.TPUHosts
	case countsChips && allChips <= 8:
		hosts = 1
	default:
		hosts = max(1, allChips/4)
	}
	return generation, hosts, max(1, allChips/hosts)
}

// Hosts is the number of the role's nodes. `num_nodes` counts TPU slices, which may have several.
func (r *Role) Hosts() int {
	_, hosts, _ := r.Resources.TPUShape()
	return r.Nodes * hosts
}
