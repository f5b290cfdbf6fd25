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
	// mostTasks is the site's limit on an array, if it is known.
	mostTasks int
	shape     plan.Resources
	// machines holds, for each, the numbers of the run's nodes that it carries.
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
	return cmp.Or(strings.Join(parts, ", "), "any size")
}

// layOut places a plan's nodes on machines: one each, unless they are to be packed.
func (c cluster) layOut(p *plan.Plan) []component {
	var components []component
	var shapes []plan.Resources
	for _, node := range p.Nodes() {
		shape := node.Role.Resources
		shape.Partition = cmp.Or(shape.Partition, optionsOf(p.Target).Partition)
		shape.GPUType = c.gpuType(shape.GPUType, shape.Partition)
		shapes = append(shapes, shape)
		i := slices.IndexFunc(components, func(c component) bool { return c.shape == shape })
		if i < 0 {
			i, components = len(components), append(components, component{shape: shape})
		}
		components[i].machines = append(components[i].machines, []int{node.Number})
	}
	if len(components) > 1 && (p.Packed || optionsOf(p.Target).Packed) {
		return []component{c.pack(shapes)}
	}
	return components
}

// pack deals nodes of any shapes onto the fewest machines of one shape that the
// first node's partition has.
func (c cluster) pack(shapes []plan.Resources) (packed component) {
	partition, _ := c.partition(shapes[0].Partition)
	anyMemory := slices.ContainsFunc(shapes, func(r plan.Resources) bool { return r.Memory > 0 })
	for n := 1; n <= len(shapes); n++ {
		packed = component{shape: plan.Resources{Partition: shapes[0].Partition}, machines: make([][]int, n)}
		loads := make([]plan.Resources, n)
		for node, shape := range shapes {
			load := &loads[node%n]
			packed.machines[node%n] = append(packed.machines[node%n], node)
			load.CPUs += max(1, shape.CPUs)
			load.GPUs += shape.GPUs
			if anyMemory {
				load.Memory += cmp.Or(shape.Memory, c.defaultMemory(shape), units.GB)
			}
			s := &packed.shape
			s.CPUs, s.Memory, s.GPUs = max(s.CPUs, load.CPUs), max(s.Memory, load.Memory), max(s.GPUs, load.GPUs)
			s.GPUType = cmp.Or(s.GPUType, shape.GPUType)
		}
		if partition.capacity(packed.shape) >= n {
			break
		}
	}
	return packed
}

// placement tells the leader the layout, as "0/1+2,3+4": a slash parts
// components, a comma parts machines, and a plus joins a machine's nodes.
func placement(components []component) string {
	var parts []string
	for _, c := range components {
		var machines []string
		for _, nodes := range c.machines {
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
