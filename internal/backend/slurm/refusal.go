package slurm

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/plan"
)

// explainRefusal quotes sbatch, and then adds every fault that can be seen, since sbatch names only one.
func (b *Backend) explainRefusal(ctx context.Context, c cluster, batch batchJob, said string) problem.List {
	faults := c.faultsOf(batch, said)
	if faults == nil && len(batch.components) > 1 && b.acceptsEachComponent(ctx, batch) {
		return problem.List{
			invalid("Slurm takes each role's nodes, but not as one heterogeneous job: %s", said).
				WithFix("if the site forbids such jobs, set `layout: packed` in the job or the target; " +
					"otherwise ask for fewer nodes"),
		}
	}

	fix := b.adviceOn(ctx, c, said)
	if fix == "" && faults != nil {
		fix = "see below for what the cluster offers"
	}
	fix = cmp.Or(fix, c.adviceOnJob(batch, said), generalAdvice)
	refusal := invalid("Slurm refuses the job: %s", said).WithFix("%s", fix)
	return append(problem.List{refusal}, faults...)
}

const generalAdvice = "`sortie check` prints the batch script, and `sortie target add` finds the form that the site " +
	"wants; if only sbatch's test is at fault, --skip-sbatch-test goes on"

// complaints pairs the words in a refusal with their remedy. The first that fits is taken.
var complaints = []struct {
	form func() *regexp.Regexp
	fix  string
}{
	{text.Pattern(`MaxWall`), "lower --time, or use another --qos; with `resume:` a run goes on across limits"},
	// A site that allows no jobs to the default account says this too.
	{text.Pattern(`AssocMaxSubmit`), "wait for some of your jobs to end, or name another --account"},
	{text.Pattern(`(Max|Grp)Submit`), "wait for some of your jobs to end"},
	{text.Pattern(`QOSMin`), "ask for more, since the QOS has a least size, or use another --qos"},
	{text.Pattern(`(QOS|Assoc)(Max|Grp)`), "ask for less, or use another --qos or --account"},
	{text.Pattern(`(?i)/home\b|home (dir|folder|file)`), "give the target a `root` outside your home folder"},
	{text.Pattern(`Invalid node name`), "correct --exclude; `sinfo -N` on the cluster lists its nodes"},
	{text.Pattern(`(?i)reservation`), "correct --reservation; `scontrol show reservation` on the cluster lists them"},
}

// namesAccountOrQOS matches a complaint about which of them a job has, and not about their limits.
var namesAccountOrQOS = text.Pattern(`(?i)\baccounts?\b|invalid qos|(specify|give|name|choose|select) a qos|` +
	`qos (is )?(required|not permitted|must)`)

// adviceOn returns the remedy for a refusal, or "" if its words suggest none.
func (b *Backend) adviceOn(ctx context.Context, c cluster, said string) string {
	for _, complaint := range complaints {
		if complaint.form().MatchString(said) {
			return complaint.fix
		}
	}
	if namesAccountOrQOS().MatchString(said) {
		return b.accountAdvice(ctx)
	}
	if strings.Contains(said, "Invalid feature") {
		features := c.featuresOf(func(nodeKind) bool { return true })
		return "correct --constraint; the features that the cluster lists are " + cmp.Or(text.Some(features, 20), "none")
	}
	return ""
}

var namesTime = text.Pattern(`(?i)\b(wall|run)?time(limit)?\b`)

// adviceOnJob returns the remedy for a refusal whose words make sense only beside the job, or "".
func (c cluster) adviceOnJob(batch batchJob, said string) string {
	switch {
	case batch.plan.Time == 0 && namesTime().MatchString(said):
		return "give the job a time limit with --time 1h, or resources.time"
	case strings.Contains(said, noSuchNodes):
		return c.adviceOnFeatures(batch.components)
	case hintsAtConstraint().MatchString(said):
		return c.adviceOnReplacedConstraint(batch.plan)
	}
	return ""
}

// adviceOnFeatures names a constraint that none of the nodes that are large enough can meet.
func (c cluster) adviceOnFeatures(components []component) string {
	for _, comp := range components {
		features := c.featuresOf(func(kind nodeKind) bool { return kind.hasAtLeast(comp.shape) })
		canBeMet := func(p partition) bool { return anyMayServe(p.kinds, comp.shape) }
		if features != nil && !slices.ContainsFunc(c.partitions, canBeMet) {
			const format = "change the constraint %s, which no node of that size meets; such nodes have the features %s"
			return fmt.Sprintf(format, comp.shape.Constraint, text.Some(features, 20))
		}
	}
	return ""
}

func (c cluster) adviceOnReplacedConstraint(p *plan.Plan) string {
	s := c.shaperFor(p)
	for _, role := range p.Roles {
		usual := s.forNodesOf(role.Resources).target.Constraint
		own := role.Resources.Constraint
		if usual != "" && own != "" && !slices.Contains(featureName().FindAllString(own, -1), usual) {
			const format = "the job's constraint replaces the target's, %s; if the site wants both, use --constraint %s"
			return fmt.Sprintf(format, usual, text.Quote(bothConstraints(usual, own)))
		}
	}
	return ""
}

// acceptsEachComponent reports whether sbatch would take every component as a job of its own.
func (b *Backend) acceptsEachComponent(ctx context.Context, batch batchJob) bool {
	for _, options := range batch.options {
		alone := backend.Request{Text: batchScript([][]option{options}, []string{"true"})}
		if b.sbatch(ctx, alone, b.testFolder(), "--test-only").err != nil {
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

// faultsOf lists the faults of a job that sbatch has refused with these words.
func (c cluster) faultsOf(batch batchJob, said string) problem.List {
	var problems problem.List
	for _, comp := range batch.components {
		// A site's plugin may choose the partition, so having none is a fault only if sbatch says so.
		name := comp.shape.Partition
		_, exists := c.partition(name)
		isMissed := name != "" || strings.Contains(said, "No partition specified")
		if !exists && isMissed && len(c.partitions) > 0 {
			problems.Add(c.noSuchPartition(name))
		}
		problems.Add(c.faults(comp, batch.plan.Time)...)
	}
	return problems
}

// faults lists the ways in which the cluster cannot give a component for that long, each with what it does offer.
func (c cluster) faults(comp component, duration time.Duration) problem.List {
	if !c.listsNodes() {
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

	chosen, isKnown := c.partitionOf(shape)
	where := "partition " + chosen.name
	if !isKnown {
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
		if !isKnown {
			chosen = c.nearestPartition(shape)
		}
		nodes := text.Count(len(comp.machines), "node")
		others := c.suggestPartitions(isLargeEnough)
		problems.Add(invalid("%s of %s cannot be had in %s", nodes, describeShape(shape), where).
			WithFix("%sask for less; %s has %s", others, chosen.name, chosen.describeNodes()))
	}
	return problems
}

func (c cluster) noSuchGPUs(gpuType string) problem.Problem {
	types := c.gpuTypes()
	if len(types) == 0 {
		return invalid("the cluster has no GPUs").WithFix("ask for none, or pick another target")
	}
	if slices.Equal(types, []string{""}) {
		fix := "give only a count, as in --gpus 1"
		if features := c.gpuFeatures(); features != nil {
			fix += "; --constraint picks among its GPU nodes' features, " + text.Some(features, 20)
		}
		return invalid("the cluster does not say which of its GPUs are %s", gpuType).WithFix("%s", fix)
	}

	var offers []string
	for _, name := range types {
		partitions := c.partitionsWhere(func(p partition) bool { return slices.Contains(p.gpuTypes(), name) })
		offers = append(offers, fmt.Sprintf("%s (in %s)", cmp.Or(name, "GPUs of no named type"), text.Some(partitions, 3)))
	}
	return invalid("the cluster has no %s GPUs", gpuType).
		WithFix("the cluster offers %s; name one of those, or only a count, as in --gpus 1", text.Some(offers, 12))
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

// nearestPartition returns the one that comes nearest to giving a shape. The cluster must have a partition.
func (c cluster) nearestPartition(shape plan.Resources) partition {
	oneGPU := plan.Resources{GPUs: min(shape.GPUs, 1), GPUType: shape.GPUType}
	return slices.MaxFunc(c.partitions, func(a, b partition) int {
		return cmp.Or(a.capacity(shape)-b.capacity(shape), a.capacity(oneGPU)-b.capacity(oneGPU))
	})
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
