package slurm

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
)

// A shaper works out what Slurm is asked for a node: what its role says, with the target's defaults and
// in the site's words. A shape has nothing that Slurm is not asked for, so equal requests have equal shapes.
type shaper struct {
	cluster         cluster
	target          targetOptions
	ofTarget, ofJob givenOptions
}

func (c cluster) shaperFor(p *plan.Plan) shaper {
	s := shaper{cluster: c, target: optionsOf(p.Target)}
	s.ofTarget, s.ofJob = optionsGivenTo(p)
	return s
}

// onGPUNodes returns a shaper for which the target's defaults are those for nodes with GPUs.
func (s shaper) onGPUNodes() shaper {
	s.target.Partition = cmp.Or(s.target.GPUPartition, s.target.Partition)
	s.target.Constraint = cmp.Or(s.target.GPUConstraint, s.target.Constraint)
	return s
}

// forNodesOf returns the shaper whose defaults apply to a role with these resources.
func (s shaper) forNodesOf(asked plan.Resources) shaper {
	if asked.GPUs > 0 || slices.ContainsFunc(s.ofJob, asksForGPUs) {
		return s.onGPUNodes()
	}
	return s
}

// shapeOf returns the shape for a role's resources, and any warnings about it.
func (s shaper) shapeOf(asked plan.Resources) (plan.Resources, problem.List) {
	s = s.forNodesOf(asked)
	constraint := cmp.Or(s.target.Constraint, s.ofTarget.value("constraint"))
	shape := plan.Resources{
		CPUs:        asked.CPUs,
		Partition:   cmp.Or(asked.Partition, s.ofJob.value("partition"), s.target.Partition),
		Constraint:  cmp.Or(asked.Constraint, s.ofJob.value("constraint"), constraint),
		Reservation: cmp.Or(asked.Reservation, s.ofJob.value("reservation"), s.ofTarget.value("reservation")),
		Exclude:     joinNodeLists(s.ofTarget.value("exclude"), cmp.Or(asked.Exclude, s.ofJob.value("exclude"))),
	}
	if s.target.MemoryRequest != notAtAll {
		shape.Memory = asked.Memory
	}
	if asked.GPUs == 0 {
		return shape, nil
	}

	shape.GPUs = asked.GPUs
	shape.GPUType = cmp.Or(asked.GPUType, s.target.GPUType)
	shape, warnings := s.cluster.nameGPUs(shape, s.target.GPURequest)
	if s.target.GPURequest == notAtAll {
		shape.GPUs = 0
		shape.GPUType = ""
	}
	return shape, warnings
}

// shapesOf returns the shape of each of a plan's nodes.
func (s shaper) shapesOf(p *plan.Plan) (shapes []plan.Resources, warnings problem.List) {
	for _, role := range p.Roles {
		shape, found := s.shapeOf(role.Resources)
		warnings.Add(found...)
		shapes = append(shapes, slices.Repeat([]plan.Resources{shape}, role.Hosts())...)
	}
	return shapes, warnings
}

// otherOptions returns the given options that have not gone into the shapes.
func (s shaper) otherOptions() givenOptions {
	isInShape := func(given givenOption) bool {
		return !given.isRemoval && slices.Contains([]string{"constraint", "reservation", "exclude"}, given.name)
	}
	return slices.DeleteFunc(slices.Concat(s.ofTarget, s.ofJob), isInShape)
}

func joinNodeLists(a, b string) string {
	if a == b {
		return a
	}
	return strings.Trim(a+","+b, ",")
}
