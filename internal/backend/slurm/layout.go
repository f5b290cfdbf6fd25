package slurm

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/plan"
)

// A component is a number of machines of one shape. A job with several is heterogeneous.
type component struct {
	shape plan.Resources
	// machines holds, for each machine, the numbers of the run's nodes on it.
	machines [][]int
}

func describeShape(r plan.Resources) string {
	var parts []string
	if r.CPUs > 0 {
		parts = append(parts, text.Count(r.CPUs, "CPU"))
	}
	if r.Memory > 0 {
		parts = append(parts, units.Size(r.Memory))
	}
	if r.GPUs > 0 {
		parts = append(parts, text.Count(r.GPUs, strings.TrimSpace(r.GPUType+" GPU")))
	}
	if len(parts) == 0 {
		return "any size"
	}
	return strings.Join(parts, ", ")
}

// layOut places a plan's nodes on machines: one each, unless they are to be packed. Its problems are warnings.
func (c cluster) layOut(p *plan.Plan) ([]component, problem.List) {
	s := c.shaperFor(p)
	shapes, warnings := s.shapesOf(p)
	var components []component
	for node, shape := range shapes {
		i := slices.IndexFunc(components, func(comp component) bool { return comp.shape == shape })
		if i < 0 {
			i = len(components)
			components = append(components, component{shape: shape})
		}
		components[i].machines = append(components[i].machines, []int{node})
	}
	if len(components) == 1 || !p.Packed && !s.target.Packed {
		return components, warnings
	}

	if p.WantsGPUs() { // All machines are alike, so all have GPUs.
		shapes, warnings = s.onGPUNodes().shapesOf(p)
	}
	least := 1
	if s.target.GPURequest == notAtAll { // Nothing says how many GPUs a machine has, so it serves one node's.
		least = max(1, spanOfGPUNodes(p))
	}
	return []component{c.pack(least, shapes)}, warnings
}

// spanOfGPUNodes counts a plan's nodes from the first with GPUs to the last.
// On that many machines, packOnto puts no two of those together.
func spanOfGPUNodes(p *plan.Plan) int {
	first := -1
	span := 0
	for number, node := range p.Nodes() {
		if node.Role.Resources.GPUs == 0 {
			continue
		}
		if first < 0 {
			first = number
		}
		span = number - first + 1
	}
	return span
}

// pack puts nodes of any shapes on the fewest machines of one shape that the first node's partition has.
// It uses no fewer than least. If no number fits, each node gets a machine.
func (c cluster) pack(least int, shapes []plan.Resources) component {
	part, _ := c.partition(shapes[0].Partition)
	for count := least; count < len(shapes); count++ {
		packed := c.packOnto(count, shapes)
		if part.capacity(packed.shape) >= count {
			return packed
		}
	}
	return c.packOnto(len(shapes), shapes)
}

// packOnto puts the nodes on count machines in turn. All machines get the shape that the fullest needs.
func (c cluster) packOnto(count int, shapes []plan.Resources) component {
	packed := component{
		shape:    commonPlace(shapes),
		machines: make([][]int, count),
	}
	asksForMemory := slices.ContainsFunc(shapes, func(r plan.Resources) bool { return r.Memory > 0 })

	loads := make([]plan.Resources, count)
	for node, shape := range shapes {
		machine := node % count
		packed.machines[machine] = append(packed.machines[machine], node)
		packed.shape.GPUType = cmp.Or(packed.shape.GPUType, shape.GPUType)

		loads[machine].CPUs += max(1, shape.CPUs)
		loads[machine].GPUs += shape.GPUs
		if asksForMemory {
			loads[machine].Memory += cmp.Or(shape.Memory, c.defaultMemory(shape), units.GB)
		}
	}

	for _, load := range loads {
		packed.shape.CPUs = max(packed.shape.CPUs, load.CPUs)
		packed.shape.Memory = max(packed.shape.Memory, load.Memory)
		packed.shape.GPUs = max(packed.shape.GPUs, load.GPUs)
	}
	return packed
}

// commonPlace returns the part of a shape that says which machines will do for all of these nodes.
func commonPlace(shapes []plan.Resources) plan.Resources {
	place := plan.Resources{Partition: shapes[0].Partition}
	for _, shape := range slices.Compact(slices.Clone(shapes)) {
		place.Constraint = bothConstraints(place.Constraint, shape.Constraint)
		place.Exclude = joinNodeLists(place.Exclude, shape.Exclude)
		place.Reservation = cmp.Or(place.Reservation, shape.Reservation)
	}
	return place
}

// formatPlacement tells the leader the layout, as in "0/1+2,3+4". A slash parts
// components, a comma parts machines, and a plus joins a machine's nodes.
func formatPlacement(components []component) string {
	var parts []string
	for _, comp := range components {
		var machines []string
		for _, nodes := range comp.machines {
			var numbers []string
			for _, node := range nodes {
				numbers = append(numbers, strconv.Itoa(node))
			}
			machines = append(machines, strings.Join(numbers, "+"))
		}
		parts = append(parts, strings.Join(machines, ","))
	}
	return strings.Join(parts, "/")
}
