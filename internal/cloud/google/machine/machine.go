// Package machine picks the Google machine type for a role's resources.
package machine

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/plan"
)

// A Type is a machine type together with its GPUs.
type Type struct {
	Name string
	// CPUs and Memory are 0 for a type that sortie does not know.
	CPUs   int
	Memory int64
	GPU    GPU
	GPUs   int
}

func (t Type) String() string {
	var parts []string
	if t.CPUs > 0 {
		parts = append(parts, text.Count(t.CPUs, "CPU"), units.Size(t.Memory))
	}
	if t.GPUs > 0 {
		parts = append(parts, fmt.Sprintf("%d x %s", t.GPUs, t.GPU.Name))
	}
	if parts == nil {
		return t.Name
	}
	return fmt.Sprintf("%s (%s)", t.Name, strings.Join(parts, ", "))
}

var gpuSeries = text.Pattern(`^[ag]\d`)

// HasGPUs also tells for a type that sortie does not know, by its series.
func (t Type) HasGPUs() bool { return t.GPUs > 0 || gpuSeries().MatchString(t.Name) }

// Disk returns the size of a node's disk in GB.
func Disk(r plan.Resources) int64 { return (cmp.Or(r.Disk, 100*units.GB) + units.GB - 1) / units.GB }

var armSeries = text.Pattern(`^(t2a|c4a|n4a|a4x)-`)

// A Service is one of the two that sell machines.
type Service int

// The services.
const (
	Compute Service = iota
	Vertex
)

// Fit returns the smallest type that has the resources, or the one that they name.
func Fit(r plan.Resources, service Service) (Type, error) {
	if armSeries().MatchString(r.InstanceType) {
		return Type{}, problem.Errorf(problem.CloudRequestInvalid, "%s is an ARM machine, and sortie's Google targets run on x86-64", r.InstanceType).WithFix("name another instance_type, or leave it out")
	}
	offered := slices.DeleteFunc(slices.Clone(catalog()), func(t Type) bool { return service == Vertex && !onVertex(t) })
	gpu, err := gpuFor(r, offered)
	if err != nil {
		return Type{}, err
	}
	named := func(t Type) bool { return t.Name == r.InstanceType }
	if r.InstanceType != "" && !slices.ContainsFunc(catalog(), named) { // Google adds types faster than sortie does
		return Type{Name: r.InstanceType, GPU: gpu, GPUs: r.GPUs}, nil
	}
	if at := slices.IndexFunc(offered, named); at >= 0 && r.GPUs == 0 {
		return offered[at], checkOnDemand(offered[at], r, service)
	}
	fitting := slices.DeleteFunc(offered, func(t Type) bool { return t.GPU != gpu || t.GPUs != r.GPUs })
	cpus, memory := cmp.Or(r.CPUs, 4), cmp.Or(r.Memory, 16*units.GB)
	at := slices.IndexFunc(fitting, func(t Type) bool { return named(t) || r.InstanceType == "" && t.CPUs >= cpus && t.Memory >= memory })
	switch with := (Type{Name: cmp.Or(r.InstanceType, "machine"), GPU: gpu, GPUs: r.GPUs}); {
	case at >= 0:
		return fitting[at], checkOnDemand(fitting[at], r, service)
	case len(fitting) == 0:
		return Type{}, problem.Errorf(problem.CloudRequestInvalid, "no machine has %d x %s", r.GPUs, gpu.Name).WithFix("ask for %s on each node, and raise num_nodes for more", countsOf(gpu))
	case r.InstanceType != "":
		var names []string
		for _, t := range fitting {
			names = append(names, t.Name)
		}
		return Type{}, problem.Errorf(problem.CloudRequestInvalid, "Google offers no %s", with).WithFix("leave instance_type out, or use one of %s", text.Some(names, 8))
	default:
		return Type{}, problem.Errorf(problem.CloudRequestInvalid, "no %s has %s and %s", with, text.Count(cpus, "CPU"), units.Size(memory)).
			WithFix("the largest is %s; ask for less, or name an instance_type", fitting[len(fitting)-1])
	}
}

// checkOnDemand refuses the types that Compute Engine sells only as Spot VMs, or by reservation.
func checkOnDemand(t Type, r plan.Resources, service Service) error {
	isScarce := t.GPU.Name == "H100" && t.GPUs < 8 || t.GPU.Name == "H200" || t.GPU.Name == "B200"
	if service != Compute || r.Spot || !isScarce {
		return nil
	}
	return problem.Errorf(problem.CloudRequestInvalid, "Compute Engine has %s only as Spot", t).WithFix("set `use_spot: true`, or ask for H100:8")
}

// gpuFor returns the GPU that is named, or that the named machine has, or else the cheapest that comes in that number.
func gpuFor(r plan.Resources, offered []Type) (GPU, error) {
	plain := func(s string) string {
		return strings.NewReplacer("nvidia", "", "tesla", "", "-", "", "_", "").Replace(strings.ToLower(s))
	}
	var names []string
	for _, gpu := range gpus {
		has := func(t Type) bool {
			return t.GPU == gpu && t.GPUs == r.GPUs && (r.InstanceType == "" || t.Name == r.InstanceType)
		}
		if names = append(names, gpu.Name); r.GPUType == "" && slices.ContainsFunc(offered, has) ||
			slices.Contains([]string{plain(gpu.Name), plain(gpu.Vertex)}, plain(r.GPUType)) {
			return gpu, nil
		}
	}
	switch {
	case r.GPUs == 0:
		return GPU{}, nil
	case r.GPUType == "":
		return gpus[0], nil
	}
	return GPU{}, problem.Errorf(problem.CloudRequestInvalid, "sortie knows of no GPU %s on Google Cloud", r.GPUType).WithFix("use one of %s", strings.Join(names, ", "))
}

func countsOf(gpu GPU) string {
	var counts []int
	for _, t := range catalog() {
		if t.GPU == gpu {
			counts = append(counts, t.GPUs)
		}
	}
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(slices.Compact(slices.Sorted(slices.Values(counts)))), "[]"), " ", " or ")
}

// Billed describes some of a role's machines, for the list of what a run will cost.
func Billed(count int, what string, spot bool, who string) string {
	if spot {
		what = "Spot " + what
	}
	return fmt.Sprintf("%d x %s for %s", count, what, who)
}
