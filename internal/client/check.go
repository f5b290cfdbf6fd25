package client

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	kinds "github.com/sortie/sortie/internal/backend/all"
	"github.com/sortie/sortie/internal/env/image"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/project/files"
	"github.com/sortie/sortie/internal/project/jobfile"
	"github.com/sortie/sortie/internal/project/preflight"
	"github.com/sortie/sortie/internal/store/input"
	"github.com/sortie/sortie/internal/store/mirror"
	"github.com/sortie/sortie/internal/store/secret"
	"github.com/sortie/sortie/internal/store/snapshot"
	"github.com/sortie/sortie/internal/target"
)

// A Checked is a job that has been through every check, and may be submitted if it has no errors.
// Submitting it leaves its plan as it is.
type Checked struct {
	Plan     *plan.Plan
	Problems problem.List
	// Notes say what the job will get, such as its Python and the site's defaults.
	Notes  []string
	Report target.Report

	client     *Client
	target     Target
	connection target.Target

	// The code of a new job comes from tree, and that of a rerun from the earlier run.
	tree    *files.Tree
	earlier *Run
	// draft, if set, waits for the snapshot that was begun during the checks.
	draft func() *snapshot.Draft
	// awaitPacks, if set, stands in for the report's list of packs, which the check has not waited for.
	awaitPacks func() (map[string]int64, error)
	// inherited lists the files of the earlier run that this one starts with.
	inherited mirror.Listing

	// builtOn holds the runs that the job names with --after, --from or an input, by id.
	builtOn map[string]earlierRun

	secrets secret.Values
	webhook string
	// inputs and images are those that this machine has to provide.
	inputs map[text.Raw]*input.Source
	images map[plan.Image]*image.Source
	// hasEnvironmentHint is set if Notes holds the hint that a project gets only once.
	hasEnvironmentHint bool
}

// LendStdin gives the job's process this standard input, if the job is to run on this machine.
func (c *Checked) LendStdin(stdin *os.File) {
	if site, isSite := c.connection.(*target.Site); isSite {
		site.LendStdin(stdin)
	}
}

// A checker is a check that is under way. Only it writes to the Checked, and it is gone once that is handed out.
type checker struct {
	*Checked
	// credentials names the variables that became secrets for how they look.
	credentials []string
}

// newChecker begins the check of a copy of a plan.
func newChecker(t Target, p *plan.Plan) *checker {
	return &checker{Checked: &Checked{
		Plan:    clonePlan(p),
		client:  t.client,
		target:  t,
		builtOn: map[string]earlierRun{},
		inputs:  map[text.Raw]*input.Source{},
		images:  map[plan.Image]*image.Source{},
	}}
}

// clonePlan copies the parts of a plan that checking and staging write to. They replace an image, and never edit one.
func clonePlan(p *plan.Plan) *plan.Plan {
	clone := *p
	clone.Roles = slices.Clone(p.Roles)
	for i := range clone.Roles {
		clone.Roles[i].Inputs = slices.Clone(clone.Roles[i].Inputs)
	}
	return &clone
}

// Check checks a job for the named target, or for the default one.
func (c *Client) Check(ctx context.Context, job *jobfile.Job, on string) *Checked {
	t, err := c.FindTarget(on)
	if err != nil {
		return &Checked{Plan: job.Plan, Problems: problem.From(err)}
	}
	check := newChecker(t, job.Plan)

	// The project is scanned while the target is being asked.
	options := scanOptions(c, job)
	awaitScan := sync.OnceValue(func() scan { return scanProject(ctx, options, t) })
	go awaitScan()
	if job.Plan.Sweep != nil {
		// How many trials may run at once depends on how many files each unpacks.
		check.Plan.Snapshot.Files = len(awaitScan().tree.Files)
	}
	check.completePlan()
	check.checkEarlier(ctx)
	check.askTarget(ctx)
	check.checkWait()
	check.takeScan(awaitScan())

	check.review()
	check.checkSpace(check.tree.Bytes)
	check.checkNeeds(ctx)
	check.addHints()
	return check.Checked
}

// completePlan gives the plan its id and its target, and takes the values of its secrets out of it.
func (c *checker) completePlan() {
	p := c.Plan
	fromFlags := p.Target.Options
	p.ID = plan.NewID(time.Now())
	p.Target = c.target.Config.Target
	p.Runner = ""
	p.StaticRunner = ""
	c.applyRunOptions(fromFlags)

	var missing problem.List
	c.secrets, c.credentials, missing = jobfile.TakeSecrets(p)
	c.Problems.Add(missing...)
	c.takeNotify()
	c.Problems.Add(checkResources(p)...)
	c.applyLimits()

	if p.Target.Traits.PlatformStartsNodes {
		p.Runner = runnerName(c.client.runnerBuilder(), kindOf(p.Target).Arch)
	}
}

// takeNotify settles who is told of the run's end. A target's setting is not for the runs that the user sits in front of.
func (c *checker) takeNotify() {
	p := c.Plan
	ofTarget := c.target.Config.DefaultNotify
	if p.Interactive || p.In != "" {
		ofTarget = plan.Notify{}
	}
	var problems problem.List
	c.webhook, problems = jobfile.TakeNotify(p, ofTarget)
	c.Problems.Add(problems...)

	if p.Notify.Webhook {
		c.note("a notice goes to the webhook at the end")
	}
}

// applyRunOptions puts the options that a run's own flags have given over its target's.
func (c *checker) applyRunOptions(given plan.Options) {
	t := &c.Plan.Target
	for _, key := range kinds.Keys() {
		value, isGiven := given[key.Name]
		if !key.PerRun || !isGiven {
			continue
		}
		if kindOf(*t).HasKey(key.Name) {
			t.Options = t.Options.With(plan.Options{key.Name: value})
			continue
		}
		c.Problems.Add(problem.Warnf(problem.NotSlurm, "--partition, --account and --qos mean nothing on %s", t.Name).
			WithFix("pick a Slurm target with --on"))
	}
}

// askTarget has the target check the plan. If it cannot be asked, the request is drafted here as far as it can be.
func (c *checker) askTarget(ctx context.Context) {
	if skipsTarget(c.Plan) {
		c.connectOnly(ctx)
		return
	}

	var err error
	c.connection, err = c.target.connect()
	if err == nil {
		request := target.CheckRequest{Plan: c.Plan, Probes: c.probes()}
		c.Report, err = retryFor(ctx, c.client.reporter, func() (target.Report, error) {
			return c.connection.Check(ctx, request)
		})
	}
	if err != nil {
		c.Report = target.Report{Request: target.Draft(c.target.Config, c.Plan), Problems: problem.From(err)}
	}

	c.Problems.Add(c.Report.Problems...)
	c.Plan.Target.Options = c.Plan.Target.Options.With(c.Report.Options)
}

func (c *checker) takeScan(found scan) {
	c.tree = found.tree
	c.draft = found.draft
	c.Plan.GitCommit = found.tree.Commit
	if git := found.git; git != nil {
		c.Plan.Git = git
		c.Plan.GitDirty = new(git.Changed != nil || git.Untracked != nil)
	}
	c.Plan.PythonPath = found.tree.PythonPath()
	c.Problems.Add(found.tree.Problems...)
}

// review adds what follows from the project and the target's report together.
func (c *checker) review() {
	p := c.Plan
	inferred := preflight.InferFrameworks(p, c.tree)
	problems, notes := preflight.Review(p, c.tree, c.Report.Probed)
	c.Problems.Add(problems...)
	c.Notes = slices.Concat(c.Notes, c.Report.Request.Notes, unusedResourceNotes(p), inferred, notes)

	if c.credentials != nil {
		c.note("handled as secrets, since they look like credentials: %s", strings.Join(c.credentials, ", "))
	}
	if p.Sweep != nil {
		c.note("a %s sweep of %s, up to %d at once", p.Sweep.Method, text.Count(p.Sweep.Trials, "trial"), p.Workers())
	}
	if p.Target.Traits.DiskDiesWithRun && p.Workspace == plan.Shared && len(p.Nodes()) > 1 {
		c.note("each machine has its own disk, so a node sees what the others write only in the next attempt")
	}
}

func (c *checker) note(format string, args ...any) {
	c.Notes = append(c.Notes, fmt.Sprintf(format, args...))
}

// checkSpace makes sure that the target's root has room for code of this size.
func (c *checker) checkSpace(codeBytes int64) {
	if c.Report.Packs == nil {
		return // The root is not usable, which has been said.
	}
	// At best, all of the packs there are of this project.
	toSend := codeBytes
	for _, size := range c.Report.Packs {
		toSend -= size
	}
	needed := max(0, toSend) + units.MB
	if c.Report.Free >= needed {
		return
	}
	c.Problems.Add(problem.Errorf(problem.DiskFull, "the root %s is out of space: it has %s free, and the run needs %s",
		c.Report.Root, units.Size(c.Report.Free), units.Size(needed)).
		WithFix("free some with `sortie rm` and `sortie gc`, or give the target a root on a larger disk"))
}
