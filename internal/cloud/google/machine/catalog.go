package machine

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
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
	{"T4", "NVIDIA_TESLA_T4", "nvidia-tesla-t4", "t4", true},
	{"L4", "NVIDIA_L4", "nvidia-l4", "l4", false},
	{"V100", "NVIDIA_TESLA_V100", "nvidia-tesla-v100", "v100", true},
	{"A100", "NVIDIA_TESLA_A100", "nvidia-tesla-a100", "a100", false},
	{"A100-80GB", "NVIDIA_A100_80GB", "nvidia-a100-80gb", "a100_80gb", false},
	{"H100", "NVIDIA_H100_80GB", "nvidia-h100-80gb", "h100", false},
	{"H100-MEGA", "NVIDIA_H100_MEGA_80GB", "nvidia-h100-mega-80gb", "h100_mega", false},
	{"H200", "NVIDIA_H200_141GB", "nvidia-h200-141gb", "h200", false},
	{"B200", "NVIDIA_B200", "nvidia-b200", "b200", false},
}

// catalog lists the types, smallest first. A CPU costs about as much as 7.5 GB.
var catalog = sync.OnceValue(func() (all []Type) {
	add := func(name string, cpus int, memory float64, model string, count int) {
		t := Type{Name: name, CPUs: cpus, Memory: int64(memory * float64(units.GB)), GPUs: count}
		if count > 0 {
			t.GPU = gpus[slices.IndexFunc(gpus, func(g GPU) bool { return g.Name == model })]
		}
		all = append(all, t)
	}
	series := func(name string, memoryEach float64, sizes ...int) {
		for _, cpus := range sizes {
			add(fmt.Sprint(name, "-", cpus), cpus, memoryEach*float64(cpus), "", 0)
		}
	}
	series("e2-standard", 4, 2, 4, 8, 16, 32)
	series("e2-highmem", 8, 2, 4, 8, 16)
	series("e2-highcpu", 1, 16, 32)
	series("n2-standard", 4, 4, 8, 16, 32, 48, 64, 80)
	series("n2-highmem", 8, 2, 4, 8, 16, 32, 48, 64, 80)
	series("n1-standard", 3.75, 4, 8, 16, 32, 64, 96)
	series("n1-highmem", 6.5, 2, 4, 8, 16, 32, 64, 96)
	series("m1-ultramem", 24, 40, 80, 160)
	for _, host := range slices.Clone(all) {
		for _, limit := range []struct {
			model       string
			count, cpus int
		}{{"T4", 1, 16}, {"T4", 2, 32}, {"T4", 4, 96}, {"V100", 1, 8}, {"V100", 2, 16}, {"V100", 4, 32}, {"V100", 8, 96}} {
			if strings.HasPrefix(host.Name, "n1-") && host.CPUs <= limit.cpus {
				add(host.Name, host.CPUs, float64(host.Memory)/float64(units.GB), limit.model, limit.count)
			}
		}
	}
	for _, size := range [][2]int{{4, 1}, {8, 1}, {12, 1}, {16, 1}, {32, 1}, {24, 2}, {48, 4}, {96, 8}} {
		add(fmt.Sprint("g2-standard-", size[0]), size[0], 4*float64(size[0]), "L4", size[1])
	}
	for _, n := range []int{1, 2, 4, 8} {
		add(fmt.Sprintf("a2-highgpu-%dg", n), 12*n, 85*float64(n), "A100", n)
		add(fmt.Sprintf("a2-ultragpu-%dg", n), 12*n, 170*float64(n), "A100-80GB", n)
		add(fmt.Sprintf("a3-highgpu-%dg", n), 26*n, 234*float64(n), "H100", n)
	}
	add("a2-megagpu-16g", 96, 1360, "A100", 16)
	add("a3-megagpu-8g", 208, 1872, "H100-MEGA", 8)
	add("a3-ultragpu-8g", 224, 2952, "H200", 8)
	add("a4-highgpu-8g", 224, 3968, "B200", 8)

	// N1 is the dearest for what it gives, so it is picked last, for its GPUs or its size.
	weight := func(t Type) int64 {
		weight := int64(t.CPUs)*15*units.GB/2 + t.Memory
		if strings.HasPrefix(t.Name, "n1-") {
			weight = weight * 3 / 2
		}
		return weight
	}
	slices.SortStableFunc(all, func(a, b Type) int { return cmp.Or(cmp.Compare(a.GPUs, b.GPUs), cmp.Compare(weight(a), weight(b))) })
	return all
})

func onVertex(t Type) bool { return t.Name != "e2-standard-2" }
