package client

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/project/jobfile"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/target"
)

// An earlierRun is one that a checked job builds on, as the check has seen it.
type earlierRun struct {
	*Run
	view run.View
}

// A use is one way in which a job names an earlier run.
type use struct {
	// where is the flag or the input that names it.
	where string
	// takesFiles is set unless only its end counts.
	takesFiles bool
	// takesAnyEnd is set if a run that has ended will do, however it ended.
	takesAnyEnd bool
}

// checkEarlier finds the runs that the job names, and pins each by its id.
func (c *checker) checkEarlier(ctx context.Context) {
	p := c.Plan
	named := p.After
	p.After = nil
	p.NeedsClient = false

	for _, e := range named {
		c.addEarlier(ctx, e.Run, use{where: "--after"})
	}
	if p.From != "" {
		p.From = c.addEarlier(ctx, p.From, use{where: "--from", takesFiles: true, takesAnyEnd: true})
	}
	for i := range p.Roles {
		for j := range p.Roles[i].Inputs {
			if in := &p.Roles[i].Inputs[j]; in.Run != "" {
				in.Run = c.addEarlier(ctx, in.Run, use{where: "the input " + in.Name, takesFiles: true})
			}
		}
	}
	for _, e := range p.After {
		c.reviewEarlier(ctx, e)
	}
}

// addEarlier adds a run to those that the plan builds on, and returns how the plan names it.
func (c *checker) addEarlier(ctx context.Context, ref string, u use) string {
	found, e, err := c.findEarlier(ctx, ref)
	if err == nil {
		err = u.check(e, found.view)
	}
	if err != nil {
		p := problem.First(err)
		p.Message = u.where + ": " + p.Message
		c.Problems.Add(p)
		return ref
	}

	// A best trial has ended well, even if its sweep has not.
	e.AnyEnd = e.HadEnded && (u.takesAnyEnd || e.IsBest())
	at := slices.IndexFunc(c.Plan.After, func(other plan.Earlier) bool { return other.Run == e.Run })
	if at < 0 {
		c.Plan.After = append(c.Plan.After, e)
	} else if !e.AnyEnd {
		c.Plan.After[at].AnyEnd = false
	}
	return e.Run
}

// findEarlier looks at the run that ref stands for, unless the check has done so already.
func (c *checker) findEarlier(ctx context.Context, ref string) (earlierRun, plan.Earlier, error) {
	r, isBest, err := c.client.findRunOrSweep(ref, Here())
	if err != nil {
		return earlierRun{}, plan.Earlier{}, err
	}
	found, isKnown := c.builtOn[r.ID()]
	if !isKnown {
		found.Run = r
		if found.view, err = r.Status(ctx); err != nil {
			return earlierRun{}, plan.Earlier{}, err
		}
		c.builtOn[r.ID()] = found
	}

	e := plan.Earlier{Run: r.ID(), Name: r.Entry.Run.Name, HadEnded: found.view.State.Final()}
	if isBest {
		e.Run += plan.BestSuffix
	}
	if r.target().placeKey() != c.target.placeKey() {
		e.Target = r.Entry.Where.Name
	}
	return found, e, nil
}

// check fails if a run cannot be used in this way, however it ends.
func (u use) check(e plan.Earlier, view run.View) error {
	if isOnTarget := len(view.Timeline) > 0; !isOnTarget {
		return problem.Errorf(problem.RunNotFound, "%s is not on its target", e).
			WithFix("`sortie status %s` says what is known of it", e.ID())
	}
	if e.IsBest() {
		return requireRanking(view)
	}
	if view.Sweep != nil && u.takesFiles {
		return problem.Errorf(problem.BadValue, "%s is a sweep, whose files are its trials'", e).
			WithFix("name one, as in %s%s or %[1]s.1", view.Name, plan.BestSuffix)
	}
	return nil
}

// reviewEarlier tells the user what will follow from an earlier run.
func (c *checker) reviewEarlier(ctx context.Context, e plan.Earlier) {
	found := c.builtOn[e.ID()]
	if !e.HadEnded {
		c.note("it waits for %s, which is %s", e, found.view.State)
		return
	}

	settled := run.Settle(e, found.view)
	if settled.Blocked != nil {
		c.Problems.Add(problem.Warnf(problem.EarlierRunFailed,
			"this run will end without starting, since %s", settled.Blocked.BlockedBy).
			WithFix("`sortie why %s` says why; --from takes the files of a run however it has ended", settled.Blocked.BlockedBy.ID))
		return
	}
	if c.Plan.From != e.Run {
		return
	}

	produced, err := found.settledAs(settled).listFiles(ctx)
	if err != nil {
		c.Problems.Add(problem.From(err)...)
		return
	}
	count, size := produced.Totals()
	c.note("it starts from copies of the %s, %s, of %s", text.Count(count, "file"), units.Size(size), e)
	if produced.Warnings != nil {
		c.Problems.Add(problem.Warnf(problem.Incomplete, "in run %s, %s", settled.Run, strings.Join(produced.Warnings, "; ")).
			WithFix("make sure that the job can go on without them"))
	}
}

// settledAs returns the run, or the trial of it, that a settlement names.
func (r *Run) settledAs(settled run.Settlement) *Run {
	if _, trial := plan.SplitID(settled.Run); settled.Run != r.ID() {
		return r.Trial(trial)
	}
	return r
}

// checkWait says so if a run that waits would not start by itself. It comes after the target has settled its options.
func (c *checker) checkWait() {
	reason := c.whyClientIsNeeded()
	if reason == "" {
		return
	}
	c.Plan.NeedsClient = true
	c.Problems.Add(problem.Warnf(problem.NeedsWait, "this run starts only while `sortie wait` is running, since %s", reason).
		WithFix("keep `sortie wait %s` going until then; it may be stopped and started again", c.Plan.ID))
}

// whyClientIsNeeded returns "" if the run starts with no client.
func (c *checker) whyClientIsNeeded() string {
	p := c.Plan
	if !p.Waits() {
		return ""
	}
	hasAgent := p.Target.Traits.HasHost()
	if site, isSite := c.connection.(*target.Site); isSite {
		hasAgent = site.StartsAgent(p)
	}
	if !hasAgent {
		return fmt.Sprintf("nothing on %s may submit a job", p.Target.Name)
	}

	for _, e := range p.After {
		switch {
		case e.HadEnded:
		case e.IsElsewhere():
			return fmt.Sprintf("%s cannot see %s", p.Target.Name, e)
		case c.builtOn[e.ID()].view.NeedsClient:
			return fmt.Sprintf("the same holds for %s", e)
		}
	}
	return ""
}

// buildOnAgain returns the plan and the flags from which a rerun finds its earlier runs.
// They are the same runs, unless one of them has kept this run from starting.
func (r *Run) buildOnAgain(ctx context.Context, p *plan.Plan, options RerunOptions) (*plan.Plan, jobfile.Flags, error) {
	flags := options.Flags
	if options.Resume && flags.From != "" {
		return nil, flags, problem.Errorf(problem.BadValue, "--resume and --from each name the files to start from").
			WithFix("leave one of them out")
	}
	if len(p.After) == 0 {
		return p, flags, nil
	}

	view, err := r.Status(ctx)
	if err != nil {
		return nil, flags, err
	}
	if view.BlockedBy != nil {
		p, flags = nameEarlierAgain(p, flags)
	}
	if options.Resume && view.Started != nil {
		p = clonePlan(p)
		p.From = "" // This run's own files have taken the place of those.
	}
	return p, flags, nil
}

// nameEarlierAgain returns a plan that never started, with the runs that it built on by name and not by id.
// So a chain that a failure has stopped is mended by a rerun of each of its runs, in order.
func nameEarlierAgain(blocked *plan.Plan, flags jobfile.Flags) (*plan.Plan, jobfile.Flags) {
	p := clonePlan(blocked)
	for _, e := range blocked.After {
		top, _ := plan.SplitID(e.ID())
		name := e.Name + strings.TrimPrefix(e.Run, top)
		if e.Name == blocked.Name { // The name now stands for the blocked run itself.
			name = e.Run
		}
		if !blocked.UsesFilesOf(e) {
			flags.After = append(slices.Clip(flags.After), name)
		}
		if p.From == e.Run {
			p.From = name
		}
		for i := range p.Roles {
			for j := range p.Roles[i].Inputs {
				if in := &p.Roles[i].Inputs[j]; in.Run == e.Run {
					in.Run = name
				}
			}
		}
	}
	return p, flags
}
