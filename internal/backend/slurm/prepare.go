package slurm

import (
	"context"
	"os"
	"path/filepath"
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
	return b.after(ctx, p.Target.Setup).prepareHere(ctx, p, k)
}

// prepareHere is Prepare, on the cluster that this backend's commands lead to.
func (b *Backend) prepareHere(ctx context.Context, p *plan.Plan, k run.Key) (backend.Request, problem.List) {
	c, err := b.tools.describe(ctx)
	if err == nil { // This spares the submit a call.
		b.identity.Store(&c.identity)
	}

	// Any other error may come from a site that hides its settings, and still takes jobs.
	batch, ofScript := c.buildJob(string(b.store), p, k)
	if isUnreachable(err) {
		return batch.request, append(ofScript, unreachable(err))
	}
	if ofScript.Err() != nil {
		return batch.request, ofScript
	}

	result := b.test(ctx, &batch)
	if result.isRefusal() && c.countsNoGPUs() && batch.asksForGPUs() {
		ofScript.Add(uncountedGPUs())
		batch, _ = c.buildJob(string(b.store), withoutGPURequest(p), k)
		result = b.test(ctx, &batch)
	}

	// The site's own words come first.
	problems := b.judge(ctx, c, batch, result)
	problems.Add(ofScript...)
	if strings.Contains(string(b.store), `\`) {
		problems.Add(invalid("Slurm cannot write its log below %s, because of the backslash", b.store).
			WithFix("give the target another root"))
	}
	notes, warnings := c.describeDefaults(batch, result.partition())
	batch.request.Notes = notes
	return batch.request, append(problems, warnings...)
}

// test asks sbatch whether it would take a job, unless the target or the run says not to.
func (b *Backend) test(ctx context.Context, batch *batchJob) sbatchResult {
	if optionsOf(batch.plan.Target).SkipTest {
		return sbatchResult{}
	}
	return b.sbatchWithinLimit(ctx, &batch.request, b.testFolder(), "--test-only")
}

// testFolder returns the root, or the nearest folder above it that exists.
// Some sites refuse a job for the folder that it is submitted from, so a test must come from where the submit will.
func (b *Backend) testFolder() string {
	for folder := string(b.store); folder != filepath.Dir(folder); folder = filepath.Dir(folder) {
		// The dot makes this fail for a file, and for a folder that cannot be entered.
		if _, err := os.Stat(folder + "/."); err == nil {
			return folder
		}
	}
	return ""
}

func withoutGPURequest(p *plan.Plan) *plan.Plan {
	changed := *p
	changed.Target.Options = p.Target.Options.With(targetOptions{GPURequest: notAtAll})
	return &changed
}

func uncountedGPUs() problem.Problem {
	return problem.Warnf(problem.GPUNotVisible,
		"Slurm counts no GPUs on this cluster, so the job gets only those that its nodes happen to have").
		WithFix("if a partition has GPUs, give the target `gpu_request: none` and `gpu_partition`; " +
			"otherwise pick another target")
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
	case b.awaitsNodes(ctx, c, batch, result.complaint()):
		return problem.List{
			problem.Warnf(problem.NodesUnavailable, "the nodes that this job needs are down, drained or reserved").
				WithFix("it will wait for them; a shorter --time may fit before a maintenance window"),
		}
	}
	return b.explainRefusal(ctx, c, batch, result.complaint())
}

// nodesAreOut is how sbatch's test says that the job is right, and would have to wait for its nodes.
const nodesAreOut = "Required node not available"

// noSuchNodes is how it says that no node in service is right for the job.
const noSuchNodes = "Requested node configuration is not available"

// awaitsNodes reports whether a test has failed only because nodes are out of service. A real submit waits for those.
func (b *Backend) awaitsNodes(ctx context.Context, c cluster, batch batchJob, said string) bool {
	if strings.Contains(said, nodesAreOut) {
		return true
	}
	// The test leaves such nodes out, and then complains as it does of nodes that the cluster has never had.
	if !strings.Contains(said, noSuchNodes) || c.faultsOf(batch, said) != nil {
		return false
	}

	outOfService := b.tools.nodesOutOfService(ctx)
	for _, comp := range batch.components {
		chosen, isKnown := c.partitionOf(comp.shape)
		// A large cluster always has some such nodes, so only those count that the job could have.
		for name, kinds := range outOfService {
			if (!isKnown || name == chosen.name) && anyMayServe(kinds, comp.shape) {
				return true
			}
		}
	}
	return false
}

// checkNodeCount finds a heterogeneous job that Slurm would accept and never start: it
// judges each component alone, and then wants separate nodes for them.
func (c cluster) checkNodeCount(components []component) problem.List {
	neededIn := map[string]int{}
	for _, comp := range components {
		part, isKnown := c.partitionOf(comp.shape)
		if !isKnown || part.size() == 0 {
			continue
		}

		neededIn[part.name] += len(comp.machines)
		if needed := neededIn[part.name]; needed > part.size() {
			return problem.List{
				invalid("the job needs %d nodes in partition %s, which has %d", needed, part.name, part.size()).
					WithFix("ask for fewer, or let roles share nodes with `layout: packed`"),
			}
		}
	}
	return nil
}
