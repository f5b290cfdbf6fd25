package slurm

import (
	"slices"
	"strconv"
	"strings"

	"github.com/sortie/sortie/internal/env/gpu"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
)

var (
	// gresDetail matches what sinfo adds to a resource, such as "(S:0,1)".
	gresDetail = text.Pattern(`\([^)]*\)`)
	// migProfile matches the part of a name that makes it a slice of a GPU, such as "1g.10gb".
	migProfile = text.Pattern(`(?i)\dg[._]\d+gb`)
	// memorySuffix matches the end of a name such as "H100-80GB".
	memorySuffix = text.Pattern(`(?i)[-_.]\d+gb?$`)
)

// parseGres counts the GPUs in a list such as "gpu:a100:4(S:0-1),mps:400" by type.
func parseGres(gres string) map[string]int {
	gpus := map[string]int{}
	for item := range strings.SplitSeq(gresDetail().ReplaceAllString(gres, ""), ",") {
		fields := strings.Split(item, ":")
		if fields[0] != "gpu" {
			continue
		}

		// Only the last field can be the count, since a type may be a number too.
		fields = fields[1:]
		count := 1
		if len(fields) > 0 {
			if number, err := strconv.Atoi(fields[len(fields)-1]); err == nil {
				count = number
				fields = fields[:len(fields)-1]
			}
		}
		var name string
		if len(fields) > 0 {
			name = fields[0]
		}
		gpus[name] += count
	}
	return gpus
}

// nameGPUs puts the type of a shape's GPUs into the site's words: one of its types, or else a constraint.
// form is the target's gpu_request. The problems are warnings of a choice that may not be what was meant.
func (c cluster) nameGPUs(shape plan.Resources, form string) (plan.Resources, problem.List) {
	wanted := shape.GPUType
	if wanted == "" {
		return shape, nil
	}
	if form != byConstraint && form != notAtAll {
		if name, warnings := c.gpuType(wanted, shape.Partition); name != "" {
			shape.GPUType = name
			return shape, warnings
		}
	}

	var warnings problem.List
	features := namesOf(wanted, c.gpuFeatures())
	if len(features) == 0 {
		features, warnings = featuresOfUnknownSize(wanted, c.gpuFeatures())
	}
	if len(features) == 0 && form == byConstraint {
		features = []string{wanted} // The site may hide its features. If not, sbatch refuses this one.
	}
	if len(features) > 0 {
		shape.GPUType = ""
		shape.Constraint = bothConstraints(shape.Constraint, strings.Join(features, "|"))
	}
	return shape, warnings
}

// gpuType returns the site's spelling of a type, or "" if it has none. It looks first in the named partition.
func (c cluster) gpuType(wanted, partitionName string) (string, problem.List) {
	all := c.gpuTypes()
	names := namesOf(wanted, all)

	first, _ := c.partition(partitionName)
	isElsewhere := func(name string) bool { return !slices.Contains(first.gpuTypes(), name) }
	if near := slices.DeleteFunc(slices.Clone(names), isElsewhere); len(near) > 0 {
		names = near
	}

	switch len(names) {
	case 0:
		return gpuTypeOfUnknownSize(wanted, all)
	case 1:
		return names[0], nil
	}
	return names[0], problem.List{
		invalid("%s fits several of the cluster's GPUs, and the job asks for %s", wanted, names[0]).
			WithFix("name one of %s", text.Some(names, 12)).AsWarning(),
	}
}

// gpuTypeOfUnknownSize finds the type for a name such as H100-80GB at a site that calls it just h100.
func gpuTypeOfUnknownSize(wanted string, types []string) (string, problem.List) {
	model := memorySuffix().ReplaceAllString(wanted, "")
	i := slices.IndexFunc(types, func(name string) bool { return strings.EqualFold(name, model) })
	if i < 0 {
		return "", nil
	}

	// The name of a slice often tells the size of the whole.
	if slices.ContainsFunc(types, func(name string) bool { return isSliceOf(name, wanted) }) {
		return types[i], nil
	}
	return types[i], problem.List{unknownSize(types[i], wanted)}
}

// featuresOfUnknownSize is gpuTypeOfUnknownSize at a site that names its models by features.
func featuresOfUnknownSize(wanted string, features []string) ([]string, problem.List) {
	// A feature that tells a size tells another one, or it would have been found.
	sizeless := slices.DeleteFunc(slices.Clone(features), memorySuffix().MatchString)
	found := namesOf(memorySuffix().ReplaceAllString(wanted, ""), sizeless)
	if len(found) == 0 {
		return nil, nil
	}
	return found, problem.List{unknownSize(strings.Join(found, " or "), wanted)}
}

func unknownSize(taken, wanted string) problem.Problem {
	return invalid("the job asks for %s, since Slurm does not say which of those are %s", taken, wanted).
		WithFix("if the site has several sizes, pick one with --constraint or --partition").AsWarning()
}

func isSliceOf(name, whole string) bool {
	return migProfile().MatchString(name) && gpu.IsType(migProfile().ReplaceAllString(name, ""), whole)
}

// namesOf returns those of a site's names that stand for a type of GPU.
// The very name beats longer ones that have its words, and a slice of a GPU counts only if one is wanted.
func namesOf(wanted string, names []string) []string {
	var found []string
	for _, name := range names {
		if strings.EqualFold(name, wanted) {
			return []string{name}
		}
		isSameKind := migProfile().MatchString(name) == migProfile().MatchString(wanted)
		if isSameKind && gpu.IsType(name, wanted) {
			found = append(found, name)
		}
	}
	return found
}

// gpuTypes lists the types of the cluster's GPUs, in order. It has "" for those of no named type.
func (c cluster) gpuTypes() []string {
	var types []string
	for _, p := range c.partitions {
		types = append(types, p.gpuTypes()...)
	}
	slices.Sort(types)
	return slices.Compact(types)
}

// gpuFeatures lists the features of the nodes that have GPUs, or of all nodes if Slurm counts none.
func (c cluster) gpuFeatures() []string {
	areCounted := c.hasGPUs("")
	return c.featuresOf(func(kind nodeKind) bool { return kind.hasGPUs() || !areCounted })
}

// hasGPUs reports whether any node has a GPU of a type, or of any type for "".
func (c cluster) hasGPUs(gpuType string) bool {
	oneGPU := plan.Resources{GPUs: 1, GPUType: gpuType}
	return slices.ContainsFunc(c.partitions, func(p partition) bool { return p.capacity(oneGPU) > 0 })
}

// countsNoGPUs reports whether the cluster lists its nodes, and no GPU on any. They may still have some.
func (c cluster) countsNoGPUs() bool { return c.listsNodes() && !c.hasGPUs("") }
