package slurm

import (
	"context"
	"strings"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
)

// invalid returns the problem of a request that Slurm cannot take.
func invalid(format string, args ...any) problem.Problem {
	return problem.Errorf(problem.SlurmRequestInvalid, format, args...)
}

// Prepare implements backend.Backend. Slurm itself judges the request, and what
// the cluster says of itself explains a refusal.
func (b *Backend) Prepare(ctx context.Context, p *plan.Plan, k run.Key) (backend.Request, problem.List) {
	c, err := b.tools.describe(ctx)
	if err == nil { // This spares the submit a call.
		b.identity.Store(&c.identity)
	}

	// Any other error may come from a site that hides its settings, and still takes jobs.
	batch, problems := c.buildJob(string(b.store), p, k)
	if isUnreachable(err) {
		return batch.request, append(problems, unreachable(err))
	}
	if problems.Err() != nil {
		return batch.request, problems
	}

	if strings.Contains(string(b.store), `\`) {
		problems.Add(invalid("Slurm cannot write its log below %s, because of the backslash", b.store).
			WithFix("give the target another root"))
	}
	notes, warnings := c.describeDefaults(batch)
	batch.request.Notes = notes
	problems.Add(warnings...)

	result := b.sbatchWithinLimit(ctx, &batch.request, "", "--test-only")
	problems.Add(b.judge(ctx, c, batch, result)...)
	return batch.request, problems
}

// judge returns the problems that follow from sbatch's answer to --test-only.
func (b *Backend) judge(ctx context.Context, c cluster, batch batchJob, result sbatchResult) problem.List {
	switch {
	case result.err == nil:
		return c.checkNodeCount(batch.components)
	case isUnreachable(result.err):
		return problem.List{unreachable(result.err)}
	case !result.hasFailed():
		return problem.From(result.err)
	case strings.Contains(result.stderr, "Required node not available"):
		return problem.List{
			problem.Warnf(problem.NodesUnavailable, "the nodes that this job needs are down, drained or reserved").
				WithFix("it will wait for them; a shorter --time may fit before a maintenance window"),
		}
	}
	return b.explainRefusal(ctx, c, batch, result.stderr)
}

// checkNodeCount finds a heterogeneous job that Slurm would accept and never start: it
// judges each component alone, and then wants separate nodes for them.
func (c cluster) checkNodeCount(components []component) problem.List {
	neededIn := map[string]int{}
	for _, comp := range components {
		part, isKnown := c.partition(comp.shape.Partition)
		neededIn[part.name] += len(comp.machines)
		namesSeveral := strings.Contains(comp.shape.Partition, ",")
		if !isKnown || namesSeveral || part.size() == 0 {
			continue
		}

		if needed := neededIn[part.name]; needed > part.size() {
			return problem.List{
				invalid("the job needs %d nodes in partition %s, which has %d", needed, part.name, part.size()).
					WithFix("ask for fewer, or let roles share nodes with `layout: packed`"),
			}
		}
	}
	return nil
}
