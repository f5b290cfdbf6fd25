package slurm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
)

const invalidRequest = "slurm-request-invalid"

// Prepare implements backend.Backend. Slurm itself judges the request, and what
// the cluster says of itself explains a refusal.
func (b *Backend) Prepare(ctx context.Context, p *plan.Plan, k run.Key) (backend.Request, problem.List) {
	c, describeErr := b.tools.describe(ctx)
	if describeErr == nil { // This spares the submit a call.
		b.identity.Store(&c.identity)
	}
	components := c.layOut(p)
	request, blocks, problems := buildRequest(string(b.store), p, k, c, components)
	if describeErr != nil && isUnreachable(describeErr) {
		return request, append(problems, unreachable(describeErr))
	}
	if problems.Err() != nil {
		return request, problems
	}
	if strings.Contains(string(b.store), `\`) {
		problems.Add(problem.Errorf(invalidRequest, "Slurm cannot write its log below %s, because of the backslash", b.store).WithFix("give the target another root"))
	}
	request.Notes = c.describeDefaults(p, components, &problems)

	_, stderr, err := b.sbatch(ctx, request, "", "--test-only")
	for tooMany().MatchString(stderr) && err != nil && halveArray(&request) {
		_, stderr, err = b.sbatch(ctx, request, "", "--test-only")
	}
	refusal, refused := errors.AsType[*process.Failure](err)
	switch {
	case err == nil:
		problems.Add(c.crowding(components)...)
	case isUnreachable(err):
		problems.Add(unreachable(err))
	case !refused:
		problems.Add(problem.From(err)...)
	case strings.Contains(refusal.Stderr, "Required node not available"):
		problems.Add(problem.Warnf(problem.NodesUnavailable, "the nodes that this job needs are down, drained or reserved").
			WithFix("it will wait for them; a shorter --time may fit before a maintenance window"))
	default:
		problems.Add(b.explain(ctx, p, c, components, blocks, refusal.Stderr)...)
	}
	return request, problems
}

// Draft returns the request as far as it can be made without asking the cluster.
func Draft(root string, p *plan.Plan, k run.Key) backend.Request {
	request, _, _ := buildRequest(root, p, k, cluster{}, cluster{}.layOut(p))
	return request
}

func buildRequest(root string, p *plan.Plan, k run.Key, c cluster, components []component) (backend.Request, []string, problem.List) {
	components[0].mostTasks = c.config.number("MaxArraySize")
	blocks, problems := directives(p, components)
	if p.Sweep != nil && len(components) > 1 {
		problems.Add(problem.Errorf(invalidRequest, "a sweep is a job array, which cannot have nodes of different shapes").WithFix("set `layout: packed`, or give the roles the same resources"))
	}
	request := backend.Request{Key: k, Text: text.Raw(batchScript(blocks, leaderCommand(root, p, k, c, components)))}
	for _, role := range p.Roles {
		request.Withheld = append(request.Withheld, role.Secrets...)
	}
	return request, blocks, problems
}

func unreachable(err error) problem.Problem {
	return problem.Errorf(problem.SchedulerUnreachable, "Slurm does not answer: %v", err).WithFix("try again later, or see whether the site has announced an outage")
}

// describeDefaults says what each component will get, marking what the site chose.
func (c cluster) describeDefaults(p *plan.Plan, components []component, problems *problem.List) (notes []string) {
	// With its own options, a target may have set any of these.
	sets := func(prefixes ...string) bool {
		options, _ := applyTargetOptions(nil, optionsOf(p.Target).SbatchOptions)
		return slices.ContainsFunc(options, func(o option) bool {
			return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(o.name, prefix) })
		})
	}
	for _, comp := range components {
		partition, known := c.partition(comp.shape.Partition)
		if !known || sets("partition") {
			continue
		}
		var defaults []string
		if comp.shape.CPUs == 0 && !sets("cpus", "exclusive") {
			defaults = append(defaults, "1 CPU")
		}
		if memory := c.defaultMemory(comp.shape); comp.shape.Memory == 0 && memory > 0 && !sets("mem") {
			defaults = append(defaults, units.Size(memory))
			if memory < 2*units.GB {
				problems.Add(problem.Warnf(problem.LowMemory, "the site's default gives this job only %s of memory", units.Size(memory)).
					WithFix("ask for what it needs with --mem 8GB, or resources.memory"))
			}
		}
		if limit := partition.defaultTime(); p.Time == 0 && limit > 0 && !sets("time") {
			defaults = append(defaults, "a limit of "+units.Duration(limit))
		}
		note := fmt.Sprintf("%s in partition %s", text.Count(len(comp.machines), "node"), partition.name)
		if sets("nodes", "ntasks") {
			note = "the nodes that the target's sbatch_options ask for, in partition " + partition.name
		}
		if comp.shape != (plan.Resources{Partition: comp.shape.Partition}) {
			note += " with " + describeShape(comp.shape)
		}
		if defaults != nil {
			note += "; by the site's default, " + strings.Join(defaults, ", ")
		}
		notes = append(notes, note)
	}
	return notes
}

// explain turns sbatch's one complaint into every fault that can be seen.
func (b *Backend) explain(ctx context.Context, p *plan.Plan, c cluster, components []component, blocks []string, stderr string) (problems problem.List) {
	for _, comp := range components {
		problems.Add(c.faults(p, comp)...)
	}
	said := strings.Join(notices(stderr), "; ")
	lower := strings.ToLower(said)
	switch {
	case strings.Contains(lower, "account"), strings.Contains(lower, "qos"):
		problems.Add(problem.Errorf(invalidRequest, "Slurm refuses the account or QOS: %s", said).WithFix("%s", b.accountAdvice(ctx)))
	case problems != nil:
	case len(blocks) > 1 && b.acceptsEach(ctx, blocks):
		problems.Add(problem.Errorf(invalidRequest, "Slurm takes each role's nodes, but not as one heterogeneous job: %s", said).
			WithFix("if the site forbids such jobs, set `layout: packed` in the job or the target; otherwise ask for fewer nodes"))
	default:
		problems.Add(problem.Errorf(invalidRequest, "Slurm refuses the job: %s", said).
			WithFix("`sortie check` prints the batch script; the target's sbatch_options can add, replace or drop any option"))
	}
	return problems
}

func (b *Backend) acceptsEach(ctx context.Context, blocks []string) bool {
	return !slices.ContainsFunc(blocks, func(block string) bool {
		_, _, err := b.sbatch(ctx, backend.Request{Text: text.Raw(batchScript([]string{block}, []string{"true"}))}, "", "--test-only")
		return err != nil
	})
}

func (b *Backend) accountAdvice(ctx context.Context) string {
	const advice = "name one with --account or --qos, or in the target"
	var offers []string
	for _, row := range b.associations(ctx) {
		offers = append(offers, fmt.Sprintf("%s (QOS %s)", row[0], cmp.Or(row[1], "any")))
	}
	if offers == nil {
		return advice
	}
	return advice + "; your accounts are " + text.Some(slices.Compact(offers), 10)
}

// crowding finds a heterogeneous job that Slurm would accept and never start: it
// judges each component alone, and then wants separate nodes for them.
func (c cluster) crowding(components []component) problem.List {
	needed := map[string]int{}
	for _, comp := range components {
		partition, known := c.partition(comp.shape.Partition)
		needed[partition.name] += len(comp.machines)
		if has := partition.capacity(plan.Resources{}); known && has > 0 && needed[partition.name] > has && !strings.Contains(comp.shape.Partition, ",") {
			return problem.List{problem.Errorf(invalidRequest, "the job needs %d nodes in partition %s, which has %d", needed[partition.name], partition.name, has).
				WithFix("ask for fewer, or let roles share nodes with `layout: packed`")}
		}
	}
	return nil
}

// faults lists the ways in which the cluster cannot give a component, each with what it does offer.
func (c cluster) faults(p *plan.Plan, comp component) (problems problem.List) {
	if len(c.partitions) == 0 {
		return nil
	}
	// elsewhere starts a fix with the partitions that would do.
	elsewhere := func(ok func(partition) bool) string {
		if names := c.partitionsWhere(ok); names != nil {
			return fmt.Sprintf("use --partition %s, or ", strings.Join(names[:min(len(names), 6)], " or "))
		}
		return ""
	}
	shape := comp.shape
	if shape.GPUs > 0 {
		var types []string
		for _, partition := range c.partitions {
			for _, name := range partition.gpuTypes() {
				types = append(types, fmt.Sprintf("%s in %s", cmp.Or(name, "GPUs of no named type"), partition.name))
			}
		}
		if c.partitionsWhere(func(p partition) bool { return p.capacity(plan.Resources{GPUs: 1, GPUType: shape.GPUType}) > 0 }) == nil {
			fix := "the cluster offers " + text.Some(types, 12) + "; name one of those, or only a count, as in --gpus 1"
			if types == nil {
				fix = "ask for none, or pick another target"
			}
			problems.Add(problem.Errorf(invalidRequest, "the cluster has no %s", strings.TrimSpace(shape.GPUType+" GPUs")).WithFix("%s", fix))
			shape.GPUs, shape.GPUType = 0, ""
		}
	}

	chosen, known := c.partition(shape.Partition)
	if !known {
		var offers []string
		for _, partition := range c.partitions {
			offers = append(offers, partition.name)
			if limit := partition.maxTime(); limit > 0 {
				offers[len(offers)-1] += " (up to " + units.Duration(limit) + ")"
			}
		}
		message := fmt.Sprintf("the cluster has no partition %q", shape.Partition)
		if shape.Partition == "" {
			message = "the cluster has no default partition"
		}
		problems.Add(problem.Errorf(invalidRequest, "%s", message).WithFix("use --partition with one of %s", text.Some(offers, 20)))
	}
	// Without a partition to go by, only what none of them can give is a fault.
	lacks := func(ok func(partition) bool) bool { return known && !ok(chosen) || c.partitionsWhere(ok) == nil }
	where := "any partition"
	if known {
		where = "partition " + chosen.name
	} else {
		chosen = slices.MaxFunc(c.partitions, func(a, b partition) int { return cmp.Compare(a.maxTime(), b.maxTime()) })
	}

	if longEnough := func(other partition) bool { return other.maxTime() == 0 || other.maxTime() >= p.Time }; lacks(longEnough) {
		limit := units.Duration(chosen.maxTime())
		problems.Add(problem.Errorf(invalidRequest, "a time of %s is over the limit of %s, %s", units.Duration(p.Time), where, limit).
			WithFix("%slower --time to %s; with `resume:` a run goes on across limits", elsewhere(longEnough), limit))
	}
	if largeEnough := func(other partition) bool { return other.capacity(shape) >= len(comp.machines) }; lacks(largeEnough) {
		problems.Add(problem.Errorf(invalidRequest, "%s of %s cannot be had in %s", text.Count(len(comp.machines), "node"), describeShape(shape), where).
			WithFix("%sask for less; %s has %s", elsewhere(largeEnough), chosen.name, chosen.offer()))
	}
	return problems
}
