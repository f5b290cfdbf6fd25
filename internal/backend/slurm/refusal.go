package slurm

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/plan"
)

// explainRefusal turns sbatch's one complaint into every fault that can be seen.
func (b *Backend) explainRefusal(ctx context.Context, c cluster, batch batchJob, stderr string) problem.List {
	var problems problem.List
	for _, comp := range batch.components {
		problems.Add(c.faults(comp, batch.plan.Time)...)
	}

	said := strings.Join(notices(stderr), "; ")
	lower := strings.ToLower(said)
	if strings.Contains(lower, "account") || strings.Contains(lower, "qos") {
		problems.Add(invalid("Slurm refuses the account or QOS: %s", said).WithFix("%s", b.accountAdvice(ctx)))
	}
	if len(problems) > 0 {
		return problems
	}

	if len(batch.components) > 1 && b.acceptsEachComponent(ctx, batch) {
		return problem.List{
			invalid("Slurm takes each role's nodes, but not as one heterogeneous job: %s", said).
				WithFix("if the site forbids such jobs, set `layout: packed` in the job or the target; " +
					"otherwise ask for fewer nodes"),
		}
	}
	return problem.List{
		invalid("Slurm refuses the job: %s", said).
			WithFix("`sortie check` prints the batch script; " +
				"the target's sbatch_options can add, replace or drop any option"),
	}
}

// acceptsEachComponent reports whether sbatch would take every component as a job of its own.
func (b *Backend) acceptsEachComponent(ctx context.Context, batch batchJob) bool {
	for _, directives := range batch.directives {
		alone := backend.Request{Text: batchScript([]string{directives}, []string{"true"})}
		if b.sbatch(ctx, alone, "", "--test-only").err != nil {
			return false
		}
	}
	return true
}

func (b *Backend) accountAdvice(ctx context.Context) string {
	const advice = "name one with --account or --qos, or in the target"
	var offers []string
	for _, a := range b.associations(ctx) {
		offers = append(offers, fmt.Sprintf("%s (QOS %s)", a.account, cmp.Or(a.qos, "any")))
	}
	if len(offers) == 0 {
		return advice
	}
	return advice + "; your accounts are " + text.Some(slices.Compact(offers), 10)
}

// faults lists the ways in which the cluster cannot give a component for that long, each with what it does offer.
func (c cluster) faults(comp component, duration time.Duration) problem.List {
	if len(c.partitions) == 0 {
		return nil
	}

	var problems problem.List
	shape := comp.shape
	if shape.GPUs > 0 && !c.hasGPUs(shape.GPUType) {
		problems.Add(c.noSuchGPUs(shape.GPUType))
		// The rest is judged without them, so that one fault is not told twice.
		shape.GPUs = 0
		shape.GPUType = ""
	}

	chosen, isKnown := c.partition(shape.Partition)
	where := "partition " + chosen.name
	if !isKnown {
		problems.Add(c.noSuchPartition(shape.Partition))
		chosen = c.longestPartition()
		where = "any partition"
	}
	isFault := func(suffices func(partition) bool) bool {
		if isKnown {
			return !suffices(chosen)
		}
		// Without a partition to go by, only what none of them can give is a fault.
		return !slices.ContainsFunc(c.partitions, suffices)
	}

	isLongEnough := func(p partition) bool { return p.maxTime() == 0 || p.maxTime() >= duration }
	if isFault(isLongEnough) {
		limit := units.Duration(chosen.maxTime())
		others := c.suggestPartitions(isLongEnough)
		problems.Add(invalid("a time of %s is over the limit of %s, %s", units.Duration(duration), where, limit).
			WithFix("%slower --time to %s; with `resume:` a run goes on across limits", others, limit))
	}

	isLargeEnough := func(p partition) bool { return p.capacity(shape) >= len(comp.machines) }
	if isFault(isLargeEnough) {
		nodes := text.Count(len(comp.machines), "node")
		others := c.suggestPartitions(isLargeEnough)
		problems.Add(invalid("%s of %s cannot be had in %s", nodes, describeShape(shape), where).
			WithFix("%sask for less; %s has %s", others, chosen.name, chosen.describeNodes()))
	}
	return problems
}

// hasGPUs reports whether any node has a GPU of a type, or of any type for "".
func (c cluster) hasGPUs(gpuType string) bool {
	oneGPU := plan.Resources{GPUs: 1, GPUType: gpuType}
	return slices.ContainsFunc(c.partitions, func(p partition) bool { return p.capacity(oneGPU) > 0 })
}

func (c cluster) noSuchGPUs(gpuType string) problem.Problem {
	var offers []string
	for _, p := range c.partitions {
		for _, name := range p.gpuTypes() {
			offers = append(offers, fmt.Sprintf("%s in %s", cmp.Or(name, "GPUs of no named type"), p.name))
		}
	}

	fault := invalid("the cluster has no %s", strings.TrimSpace(gpuType+" GPUs"))
	if len(offers) == 0 {
		return fault.WithFix("ask for none, or pick another target")
	}
	offered := text.Some(offers, 12)
	return fault.WithFix("the cluster offers %s; name one of those, or only a count, as in --gpus 1", offered)
}

func (c cluster) noSuchPartition(name string) problem.Problem {
	var offers []string
	for _, p := range c.partitions {
		offer := p.name
		if limit := p.maxTime(); limit > 0 {
			offer += " (up to " + units.Duration(limit) + ")"
		}
		offers = append(offers, offer)
	}

	fault := invalid("the cluster has no partition %q", name)
	if name == "" {
		fault = invalid("the cluster has no default partition")
	}
	return fault.WithFix("use --partition with one of %s", text.Some(offers, 20))
}

// longestPartition returns the one with the highest time limit. The cluster must have a partition.
func (c cluster) longestPartition() partition {
	return slices.MaxFunc(c.partitions, func(a, b partition) int { return cmp.Compare(a.maxTime(), b.maxTime()) })
}

// suggestPartitions returns the start of a fix that names the partitions that would do, or "" if none would.
func (c cluster) suggestPartitions(suffices func(partition) bool) string {
	names := c.partitionsWhere(suffices)
	if len(names) == 0 {
		return ""
	}
	names = names[:min(len(names), 6)]
	return fmt.Sprintf("use --partition %s, or ", strings.Join(names, " or "))
}
