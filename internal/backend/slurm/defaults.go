package slurm

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/plan"
)

// lowMemory is the least default that passes without a warning.
const lowMemory = 2 * units.GB

// describeDefaults says what each component will get, marking what the site chose.
// chosen is the partition that sbatch has named for the job, if it has.
func (c cluster) describeDefaults(batch batchJob, chosen string) (notes []string, warnings problem.List) {
	if len(batch.components) > 1 {
		chosen = ""
	}
	for i, comp := range batch.components {
		options := batch.options[i]
		part, isKnown := c.partition(cmp.Or(chosen, valueOf(options, "partition")))
		if !isKnown {
			part = partition{name: chosen}
		}
		if part.name == "" { // The site's plugin will choose one.
			warnings.Add(c.checkMemoryEverywhere(batch.plan, comp.shape, options)...)
			continue
		}

		defaults, ofMemory := c.defaultSize(batch.plan, comp.shape, part, options)
		warnings.Add(ofMemory...)
		if limit := part.defaultTime(); limit > 0 && !hasOption(options, "time") {
			defaults = append(defaults, "a limit of "+units.Duration(limit))
		}

		note := describeComponent(comp, part, options)
		if len(defaults) > 0 {
			note += "; by the site's default, " + strings.Join(defaults, ", ")
		}
		notes = append(notes, note)
	}
	return append(notes, describeOmissions(batch.plan)...), warnings
}

// defaultSize lists the CPUs and memory that a node gets because its options do not say.
func (c cluster) defaultSize(
	p *plan.Plan, shape plan.Resources, part partition, options []option,
) (defaults []string, warnings problem.List) {
	if part.isExclusive() {
		return []string{"whole nodes"}, nil
	}
	// A site that takes no request for memory deals out shares of nodes by rules of its own.
	if optionsOf(p.Target).MemoryRequest == notAtAll {
		return nil, nil
	}

	if slices.ContainsFunc(c.shaperFor(p).otherOptions(), addsCPUs) { // The default memory goes by their number.
		return nil, nil
	}

	if !hasOption(options, "cpus") {
		defaults = append(defaults, "1 CPU")
	}
	shape.Partition = part.name
	memory := c.defaultMemory(shape)
	if memory == 0 || hasOption(options, "mem") {
		return defaults, nil
	}
	return append(defaults, units.Size(memory)), checkDefaultMemory(memory)
}

// addsCPUs reports whether an option may give a node more CPUs than its shape says.
func addsCPUs(given givenOption) bool {
	countsCPUs := hasOption([]option{given.option}, "cpus", "mincpus", "ntasks", "exclusive")
	return countsCPUs && !given.isRemoval && given.value != "1"
}

// checkMemoryEverywhere warns of a low default only if a shape gets one in every partition that has such nodes.
func (c cluster) checkMemoryEverywhere(p *plan.Plan, shape plan.Resources, options []option) problem.List {
	var warnings problem.List
	for _, part := range c.partitions {
		if part.capacity(shape) == 0 {
			continue
		}
		_, warnings = c.defaultSize(p, shape, part, options)
		if warnings == nil {
			return nil
		}
	}
	return warnings
}

func checkDefaultMemory(memory int64) problem.List {
	if memory >= lowMemory {
		return nil
	}
	return problem.List{
		problem.Warnf(problem.LowMemory, "the site's default gives this job only %s of memory", units.Size(memory)).
			WithFix("ask for what it needs with --mem 8GB, or resources.memory"),
	}
}

// describeComponent says what a component asks for.
func describeComponent(comp component, part partition, options []option) string {
	note := text.Count(len(comp.machines), "node") + " in partition " + part.name
	if len(comp.machines) == 1 && valueOf(options, "nodes") != "1" {
		note = "the command runs once, and its own srun has the nodes that sbatch_options ask for, in partition " +
			part.name
	}

	size := plan.Resources{
		CPUs:    comp.shape.CPUs,
		Memory:  comp.shape.Memory,
		GPUs:    comp.shape.GPUs,
		GPUType: comp.shape.GPUType,
	}
	if size != (plan.Resources{}) {
		note += " with " + describeShape(size)
	}
	if constraint := valueOf(options, "constraint"); constraint != "" {
		note += ", constrained to " + constraint
	}
	return note
}

// describeOmissions says what the job asks for, and Slurm is not told.
func describeOmissions(p *plan.Plan) []string {
	var notes []string
	target := optionsOf(p.Target)
	if target.GPURequest == notAtAll && p.WantsGPUs() {
		notes = append(notes, "Slurm is not asked for GPUs here, and the job has all that are in its nodes")
	}
	for _, role := range p.Roles {
		if target.MemoryRequest == notAtAll && role.Resources.Memory > 0 {
			return append(notes, "Slurm is not asked for memory here, and the job has what the site gives it")
		}
	}
	return notes
}
