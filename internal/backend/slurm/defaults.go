package slurm

import (
	"fmt"
	"strings"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/plan"
)

// lowMemory is the least default that passes without a warning.
const lowMemory = 2 * units.GB

// describeDefaults says what each component will get, marking what the site chose.
// It says nothing of what the target's own options may have set.
func (c cluster) describeDefaults(batch batchJob) (notes []string, warnings problem.List) {
	added := addedOptions(batch.plan.Target)
	if hasOption(added, "partition") {
		return nil, nil
	}

	for _, comp := range batch.components {
		part, isKnown := c.partition(comp.shape.Partition)
		if !isKnown {
			continue
		}

		var defaults []string
		if comp.shape.CPUs == 0 && !hasOption(added, "cpus", "exclusive") {
			defaults = append(defaults, "1 CPU")
		}
		memory := c.defaultMemory(comp.shape)
		if comp.shape.Memory == 0 && memory > 0 && !hasOption(added, "mem") {
			defaults = append(defaults, units.Size(memory))
			warnings.Add(checkDefaultMemory(memory)...)
		}
		limit := part.defaultTime()
		if batch.plan.Time == 0 && limit > 0 && !hasOption(added, "time") {
			defaults = append(defaults, "a limit of "+units.Duration(limit))
		}

		note := describeComponent(comp, part, added)
		if len(defaults) > 0 {
			note += "; by the site's default, " + strings.Join(defaults, ", ")
		}
		notes = append(notes, note)
	}
	return notes, warnings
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
func describeComponent(comp component, part partition, added []option) string {
	note := fmt.Sprintf("%s in partition %s", text.Count(len(comp.machines), "node"), part.name)
	if hasOption(added, "nodes", "ntasks") {
		note = "the nodes that the target's sbatch_options ask for, in partition " + part.name
	}

	anySize := plan.Resources{Partition: comp.shape.Partition}
	if comp.shape != anySize {
		note += " with " + describeShape(comp.shape)
	}
	return note
}
