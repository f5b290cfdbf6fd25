package vertex

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/cloud/google/machine"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
)

const maxPools = 4

// A pool is nodes of one shape. The first pool is node 0 alone, as Vertex requires.
type pool struct {
	shape
	// machines holds their places in Plan.Machines.
	machines []int
	roles    []string
}

type shape struct {
	machine machine.Type
	disk    int64
	image   string
}

// layOut is pure, so that a replica can tell from the plan which node it is.
func layOut(p *plan.Plan) (pools []pool, problems problem.List) {
	for number, node := range p.Machines() {
		r := node.Role.Resources
		found, err := machine.Fit(r, machine.Vertex)
		for _, fault := range problem.From(err) {
			if len(p.Roles) > 1 {
				fault.Message = "the role " + node.Role.Name + ": " + fault.Message
			}
			problems.Add(fault)
		}
		s := shape{found, machine.Disk(r), Image(node.Role)}
		at := slices.IndexFunc(pools, func(other pool) bool { return other.shape == s && other.machines[0] > 0 })
		if at < 0 {
			at, pools = len(pools), append(pools, pool{shape: s})
		}
		if pools[at].machines = append(pools[at].machines, number); !slices.Contains(pools[at].roles, node.Role.Name) {
			pools[at].roles = append(pools[at].roles, node.Role.Name)
		}
	}
	if len(pools) > maxPools {
		problems.Add(problem.Errorf(problem.CloudRequestInvalid, "the job needs %d worker pools, and Vertex AI allows %d: one for the first node, and one for each other machine type, disk and image", len(pools), maxPools).
			WithFix("give some roles the same resources and image, so that they share a pool"))
	}
	return pools, problems
}

// Image returns the image that a role runs in: its own, or a default that suits its environment.
func Image(role *plan.Role) string {
	switch needs := role.Environment; {
	case role.Image != nil:
		return cmp.Or(role.Image.Ref, strings.TrimPrefix(role.Image.Given, "docker://"))
	case needs.Conda != "":
		return "condaforge/miniforge3:latest"
	case role.NeedsR():
		return "rocker/r-ver:4"
	default:
		return "python:" + cmp.Or(needs.Python, "3.12")
	}
}
