// Package machine picks the Google machine type for a role's resources.
package machine

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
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

// Series returns the first part of the type's name, such as n2.
func (t Type) Series() string {
	series, _, _ := strings.Cut(t.Name, "-")
	return series
}

// HasGeneralCPUs reports whether its CPUs count against the general quota, and not against one for its series.
func (t Type) HasGeneralCPUs() bool { return t.Series() == "n1" || t.Series() == "e2" }

// These are what a role gets that asks for nothing.
const (
	defaultCPUs   = 4
	defaultMemory = 16 * units.GB
	defaultDisk   = 100 * units.GB
)

// Disk returns the size of a node's disk in GB, rounded up.
func Disk(r plan.Resources) int64 { return (cmp.Or(r.Disk, defaultDisk) + units.GB - 1) / units.GB }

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
		return Type{}, invalid("%s is an ARM machine, and sortie's Google targets run on x86-64", r.InstanceType).
			WithFix("name another instance_type, or leave it out")
	}
	offered := offeredBy(service)
	gpu, err := gpuFor(r, offered)
	if err != nil {
		return Type{}, err
	}

	isNamed := func(t Type) bool { return t.Name == r.InstanceType }
	if r.InstanceType != "" && !slices.ContainsFunc(catalog(), isNamed) { // Google adds types faster than sortie does.
		return Type{Name: r.InstanceType, GPU: gpu, GPUs: r.GPUs}, nil
	}
	if at := slices.IndexFunc(offered, isNamed); at >= 0 && r.GPUs == 0 {
		return offered[at], checkOnDemand(offered[at], r, service)
	}

	found, err := fitWithGPU(r, gpu, offered)
	if err != nil {
		return Type{}, err
	}
	return found, checkOnDemand(found, r, service)
}

func invalid(format string, args ...any) problem.Problem {
	return problem.Errorf(problem.CloudRequestInvalid, format, args...)
}

// fitWithGPU picks among the types that have just as many of a GPU as the resources ask for, which may be none.
func fitWithGPU(r plan.Resources, gpu GPU, offered []Type) (Type, error) {
	candidates := slices.DeleteFunc(slices.Clone(offered), func(t Type) bool { return t.GPU != gpu || t.GPUs != r.GPUs })
	if len(candidates) == 0 {
		return Type{}, invalid("no machine has %d x %s", r.GPUs, gpu.Name).
			WithFix("ask for %s on each node, and raise num_nodes for more", countsOf(gpu))
	}
	wanted := Type{Name: cmp.Or(r.InstanceType, "machine"), GPU: gpu, GPUs: r.GPUs}

	if r.InstanceType != "" {
		var names []string
		for _, t := range candidates {
			if t.Name == r.InstanceType {
				return t, nil
			}
			names = append(names, t.Name)
		}
		return Type{}, invalid("Google offers no %s", wanted).
			WithFix("leave instance_type out, or use one of %s", text.Some(names, 8))
	}

	cpus := cmp.Or(r.CPUs, defaultCPUs)
	memory := cmp.Or(r.Memory, defaultMemory)
	for _, t := range candidates {
		if t.CPUs >= cpus && t.Memory >= memory {
			return t, nil
		}
	}
	return Type{}, invalid("no %s has %s and %s", wanted, text.Count(cpus, "CPU"), units.Size(memory)).
		WithFix("the largest is %s; ask for less, or name an instance_type", candidates[len(candidates)-1])
}

// checkOnDemand refuses the types that Compute Engine sells only as Spot VMs, or by reservation.
func checkOnDemand(t Type, r plan.Resources, service Service) error {
	isScarce := t.GPU.Name == "H100" && t.GPUs < 8 || t.GPU.Name == "H200" || t.GPU.Name == "B200"
	if service != Compute || r.Spot || !isScarce {
		return nil
	}
	return invalid("Compute Engine has %s only as Spot", t).WithFix("set `use_spot: true`, or ask for H100:8")
}

// gpuFor returns the GPU that is named, or that the named machine has, or else the cheapest that comes in that number.
func gpuFor(r plan.Resources, offered []Type) (GPU, error) {
	var names []string
	for _, gpu := range gpus {
		suits := func(t Type) bool {
			return t.GPU == gpu && t.GPUs == r.GPUs && (r.InstanceType == "" || t.Name == r.InstanceType)
		}
		if gpu.isCalled(r.GPUType) || r.GPUType == "" && slices.ContainsFunc(offered, suits) {
			return gpu, nil
		}
		names = append(names, gpu.Name)
	}

	switch {
	case r.GPUs == 0:
		return GPU{}, nil
	case r.GPUType == "":
		return gpus[0], nil
	}
	return GPU{}, invalid("sortie knows of no GPU %s on Google Cloud", r.GPUType).
		WithFix("use one of %s", strings.Join(names, ", "))
}

// isCalled reports whether a name is the model's, with or without its maker and its punctuation.
func (g GPU) isCalled(name string) bool {
	noise := strings.NewReplacer("nvidia", "", "tesla", "", "-", "", "_", "")
	plain := func(s string) string { return noise.Replace(strings.ToLower(s)) }
	return plain(name) == plain(g.Name) || plain(name) == plain(g.Vertex)
}

// countsOf lists how many of a GPU a machine can have.
func countsOf(gpu GPU) string {
	var counts []string
	for _, t := range catalog() { // It is in the order of those numbers.
		if t.GPU == gpu {
			counts = append(counts, strconv.Itoa(t.GPUs))
		}
	}
	return strings.Join(slices.Compact(counts), " or ")
}

// CheckCounted refuses a type that comes with GPUs which a job does not ask for, if its target has a limit on GPUs.
func (t Type) CheckCounted(r plan.Resources, limits plan.TargetLimits) error {
	if limits.GPUs == nil || r.GPUs > 0 || !t.HasGPUs() {
		return nil
	}
	return problem.Errorf(problem.LargerThanLimit, "%s has GPUs, which cannot be counted against the target's limit", t.Name).
		WithFix("name them too, with --gpus or `accelerators`")
}

// Billed describes some machines with these resources, for the list of what a run will cost.
func Billed(count int, what string, r plan.Resources, who string) string {
	if r.Spot {
		what = "Spot " + what
	}
	return fmt.Sprintf("%d x %s for %s", count, what, who)
}
