package vertex

import (
	"cmp"
	"errors"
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
func layOut(p *plan.Plan) ([]pool, problem.List) {
	var pools []pool
	var problems problem.List
	for number, node := range p.Machines() {
		s, faults := shapeOf(p, node.Role)
		problems.Add(faults...)

		at := slices.IndexFunc(pools, func(other pool) bool { return other.shape == s && other.machines[0] > 0 })
		if at < 0 {
			at = len(pools)
			pools = append(pools, pool{shape: s})
		}
		pools[at].add(number, node.Role.Name)
	}

	if len(pools) > maxPools {
		const message = "the job needs %d worker pools, and Vertex AI allows %d: " +
			"one for the first node, and one for each other machine type, disk and image"
		problems.Add(problem.Errorf(problem.CloudRequestInvalid, message, len(pools), maxPools).
			WithFix("give some roles the same resources and image, so that they share a pool"))
	}
	return pools, problems
}

func (p *pool) add(number int, role string) {
	p.machines = append(p.machines, number)
	if !slices.Contains(p.roles, role) {
		p.roles = append(p.roles, role)
	}
}

func shapeOf(p *plan.Plan, role *plan.Role) (shape, problem.List) {
	found, err := machine.Fit(role.Resources, machine.Vertex)
	problems := problem.From(errors.Join(err, found.CheckCounted(role.Resources, p.Target.Limits)))
	if len(p.Roles) > 1 {
		for i := range problems {
			problems[i].Message = "the role " + role.Name + ": " + problems[i].Message
		}
	}
	return shape{machine: found, disk: machine.Disk(role.Resources), image: imageOf(role)}, problems
}

// imageOf returns the image that a role runs in: its own, or a default that suits its environment.
func imageOf(role *plan.Role) string {
	needs := role.Environment
	switch {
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
