package machine

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"github.com/sortie/sortie/internal/lib/units"
)

// A GPU is a model, by the names that sortie and each API give it.
type GPU struct {
	Name, Vertex, Compute string
	// Quota is its part of the names of quota metrics.
	Quota string
	// Attached is set if it is added to a machine, and does not come with its type.
	Attached bool
}

// gpus lists the models, cheapest first.
var gpus = []GPU{
	{Name: "T4", Vertex: "NVIDIA_TESLA_T4", Compute: "nvidia-tesla-t4", Quota: "t4", Attached: true},
	{Name: "L4", Vertex: "NVIDIA_L4", Compute: "nvidia-l4", Quota: "l4"},
	{Name: "V100", Vertex: "NVIDIA_TESLA_V100", Compute: "nvidia-tesla-v100", Quota: "v100", Attached: true},
	{Name: "A100", Vertex: "NVIDIA_TESLA_A100", Compute: "nvidia-tesla-a100", Quota: "a100"},
	{Name: "A100-80GB", Vertex: "NVIDIA_A100_80GB", Compute: "nvidia-a100-80gb", Quota: "a100_80gb"},
	{Name: "H100", Vertex: "NVIDIA_H100_80GB", Compute: "nvidia-h100-80gb", Quota: "h100"},
	{Name: "H100-MEGA", Vertex: "NVIDIA_H100_MEGA_80GB", Compute: "nvidia-h100-mega-80gb", Quota: "h100_mega"},
	{Name: "H200", Vertex: "NVIDIA_H200_141GB", Compute: "nvidia-h200-141gb", Quota: "h200"},
	{Name: "B200", Vertex: "NVIDIA_B200", Compute: "nvidia-b200", Quota: "b200"},
}

// catalog lists the types: first by their number of GPUs, and then cheapest first.
var catalog = sync.OnceValue(func() []Type {
	plain := typesWithNoGPU()
	all := slices.Concat(plain, typesWithAttachedGPUs(plain), typesWithOwnGPUs())
	slices.SortStableFunc(all, func(a, b Type) int {
		return cmp.Or(cmp.Compare(a.GPUs, b.GPUs), cmp.Compare(a.cost(), b.cost()))
	})
	return all
})

// offeredBy returns the part of the catalog that a service sells.
func offeredBy(service Service) []Type {
	return slices.DeleteFunc(slices.Clone(catalog()), func(t Type) bool {
		return service == Vertex && t.Name == "e2-standard-2"
	})
}

// cost ranks types by their rough price. A CPU costs about as much as 7.5 GB.
func (t Type) cost() int64 {
	cost := int64(t.CPUs)*15*units.GB/2 + t.Memory
	if t.Series() == "n1" { // It is the dearest for what it gives, so it is picked last, for its GPUs or its size.
		return cost * 3 / 2
	}
	return cost
}

func newType(name string, cpus int, gigabytes float64) Type {
	return Type{Name: name, CPUs: cpus, Memory: int64(gigabytes * float64(units.GB))}
}

func (t Type) withGPUs(count int, model string) Type {
	t.GPUs = count
	t.GPU = gpus[slices.IndexFunc(gpus, func(g GPU) bool { return g.Name == model })]
	return t
}

func typesWithNoGPU() []Type {
	families := []struct {
		name            string
		gigabytesPerCPU float64
		sizes           []int
	}{
		{"e2-standard", 4, []int{2, 4, 8, 16, 32}},
		{"e2-highmem", 8, []int{2, 4, 8, 16}},
		{"e2-highcpu", 1, []int{16, 32}},
		{"n2-standard", 4, []int{4, 8, 16, 32, 48, 64, 80}},
		{"n2-highmem", 8, []int{2, 4, 8, 16, 32, 48, 64, 80}},
		{"n1-standard", 3.75, []int{4, 8, 16, 32, 64, 96}},
		{"n1-highmem", 6.5, []int{2, 4, 8, 16, 32, 64, 96}},
		{"m1-ultramem", 24, []int{40, 80, 160}},
	}
	var types []Type
	for _, family := range families {
		for _, cpus := range family.sizes {
			name := fmt.Sprintf("%s-%d", family.name, cpus)
			types = append(types, newType(name, cpus, family.gigabytesPerCPU*float64(cpus)))
		}
	}
	return types
}

// typesWithAttachedGPUs returns each N1 type with the GPUs that can be added to it.
func typesWithAttachedGPUs(plain []Type) []Type {
	choices := []struct {
		model           string
		count, mostCPUs int
	}{
		{"T4", 1, 16},
		{"T4", 2, 32},
		{"T4", 4, 96},
		{"V100", 1, 8},
		{"V100", 2, 16},
		{"V100", 4, 32},
		{"V100", 8, 96},
	}
	var types []Type
	for _, host := range plain {
		for _, choice := range choices {
			if host.Series() == "n1" && host.CPUs <= choice.mostCPUs {
				types = append(types, host.withGPUs(choice.count, choice.model))
			}
		}
	}
	return types
}

func typesWithOwnGPUs() []Type {
	var types []Type
	g2 := []struct{ cpus, gpus int }{{4, 1}, {8, 1}, {12, 1}, {16, 1}, {32, 1}, {24, 2}, {48, 4}, {96, 8}}
	for _, size := range g2 {
		name := fmt.Sprintf("g2-standard-%d", size.cpus)
		types = append(types, newType(name, size.cpus, 4*float64(size.cpus)).withGPUs(size.gpus, "L4"))
	}
	for _, n := range []int{1, 2, 4, 8} {
		types = append(types,
			newType(fmt.Sprintf("a2-highgpu-%dg", n), 12*n, 85*float64(n)).withGPUs(n, "A100"),
			newType(fmt.Sprintf("a2-ultragpu-%dg", n), 12*n, 170*float64(n)).withGPUs(n, "A100-80GB"),
			newType(fmt.Sprintf("a3-highgpu-%dg", n), 26*n, 234*float64(n)).withGPUs(n, "H100"),
		)
	}
	return append(types,
		newType("a2-megagpu-16g", 96, 1360).withGPUs(16, "A100"),
		newType("a3-megagpu-8g", 208, 1872).withGPUs(8, "H100-MEGA"),
		newType("a3-ultragpu-8g", 224, 2952).withGPUs(8, "H200"),
		newType("a4-highgpu-8g", 224, 3968).withGPUs(8, "B200"),
	)
}
