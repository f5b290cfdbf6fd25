package slurm

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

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

// layOut places a plan's nodes on machines: one each, unless they are to be packed.
func (c cluster) layOut(p *plan.Plan) []component {
	target := optionsOf(p.Target)
	var components []component
	var shapes []plan.Resources
	for _, node := range p.Nodes() {
		shape := node.Role.Resources
		shape.Partition = cmp.Or(shape.Partition, target.Partition)
		shape.GPUType = c.gpuType(shape.GPUType, shape.Partition)
		shapes = append(shapes, shape)

		i := slices.IndexFunc(components, func(comp component) bool { return comp.shape == shape })
		if i < 0 {
			i = len(components)
			components = append(components, component{shape: shape})
		}
		components[i].machines = append(components[i].machines, []int{node.Number})
	}

	if len(components) > 1 && (p.Packed || target.Packed) {
		return []component{c.pack(shapes)}
	}
	return components
}

// pack puts nodes of any shapes on the fewest machines of one shape that the first node's partition has.
// If no number fits, each node gets a machine.
func (c cluster) pack(shapes []plan.Resources) component {
	part, _ := c.partition(shapes[0].Partition)
	for count := 1; count < len(shapes); count++ {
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
		shape:    plan.Resources{Partition: shapes[0].Partition},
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
