package why

import (
	"fmt"
	"slices"
	"strings"
	"syscall"

	"github.com/sortie/sortie/internal/diagnose"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/run"
)

// A verdict is what a run's ending says, in place of what its logs say.
type verdict struct{ cause, summary, fix, rule string }

// weighEnding lets the scheduler's verdict and the runner's events overrule the logs, or fill in for them.
func (c Case) weighEnding(d *diagnose.Diagnosis) {
	v := c.verdict(d)
	if v == nil {
		return
	}
	*d = diagnose.Diagnosis{
		Cause:    v.cause,
		Summary:  v.summary,
		Fix:      v.fix,
		Harmless: d.Harmless,
		Evidence: []diagnose.Evidence{},
	}
	d.Rule = v.rule
	if v.cause != diagnose.None {
		d.Evidence = append(d.Evidence, diagnose.Evidence{Source: SourceResult, Text: c.View.Message})
	}
}

// verdict returns nil if the logs' diagnosis stands.
func (c Case) verdict(d *diagnose.Diagnosis) *verdict {
	state := c.View.State
	switch {
	case state == run.Succeeded:
		return nil
	case !state.Final() || state == run.Cancelled:
		return c.verdictWithoutFailure(d)
	}

	if v := c.verdictOfReason(d); v != nil {
		return v
	}
	if d.Cause == diagnose.Unknown || d.Cause == diagnose.None {
		return c.verdictOfExit(d)
	}
	return nil
}

// verdictWithoutFailure is for a run that goes on or was cancelled. Only an error of the program's own counts there.
func (c Case) verdictWithoutFailure(d *diagnose.Diagnosis) *verdict {
	state := c.View.State
	wasInterrupted := state == run.Cancelled && d.Kind == diagnose.Exception && strings.Contains(d.Summary, "Interrupt")
	switch {
	case d.IsFirsthand() && !wasInterrupted:
		return nil
	case state == run.Running && c.View.Message != "":
		return &verdict{cause: diagnose.None, summary: c.View.Message}
	}
	return &verdict{
		cause:   diagnose.None,
		summary: "the run is " + string(state) + ", and nothing in its logs says that it has failed",
	}
}

// verdictOfReason is for a run that something outside the program has ended.
func (c Case) verdictOfReason(d *diagnose.Diagnosis) *verdict {
	const resume = "save checkpoints and set `resume: true`"
	rerun := "`sortie rerun " + c.View.ID + " --resume`"
	namesOtherCause := (d.Kind == diagnose.Root || d.Kind == diagnose.Specific) && d.Cause != "node-failure"

	switch reason := c.View.Reason; {
	case reason == run.ReasonTimeLimit && c.startsOver():
		return &verdict{
			cause:   "time-limit",
			summary: "each attempt started again from the beginning: " + run.NotLoaded,
			fix: "have it load its newest checkpoint when it starts, from a path that is the same in every attempt, " +
				"and save more often than the time limit; Hydra's default folder has the time in its name",
		}
	case reason == run.ReasonTimeLimit && c.Plan.Resume != nil:
		return &verdict{
			cause:   "time-limit",
			summary: "the run used up all of its attempts",
			fix:     "raise `resume: {max_attempts: ...}` or `--time`; " + rerun + " goes on from here",
		}
	case reason == run.ReasonTimeLimit:
		return &verdict{
			cause:   "time-limit",
			summary: "the job reached its time limit",
			fix: "raise `resources: {time: ...}` or `--time`, or " + resume + "; " +
				rerun + " starts from this run's files",
		}
	case reason == run.ReasonOutOfMemory:
		return &verdict{cause: "host-oom", summary: "the job used more memory than it had, and was killed"}
	case reason == run.ReasonPreempted:
		return &verdict{
			cause:   "preempted",
			summary: "a machine was taken away for other work",
			fix:     resume + ", or use machines that cannot be preempted",
		}
	case reason == run.ReasonNodeLost && !namesOtherCause:
		return &verdict{
			cause:   "node-failure",
			summary: "a node, or sortie's runner on it, was lost; nothing says that the job is at fault",
			fix:     "run it again; to have that done for you, " + resume,
		}
	}
	return nil
}

// startsOver reports whether the runner has seen the last attempt repeat the first.
func (c Case) startsOver() bool {
	ofLast := fmt.Sprintf("attempt %d started again", c.View.Attempt)
	return slices.ContainsFunc(slices.Concat(c.View.Warnings, []string{c.View.Message}), func(said string) bool {
		return strings.Contains(said, ofLast) && strings.Contains(said, "; "+run.NotLoaded)
	})
}

// verdictOfExit is for a failure for which the logs name no cause.
func (c Case) verdictOfExit(d *diagnose.Diagnosis) *verdict {
	var exit process.Exit
	if c.View.ExitCode != nil {
		exit.Code = *c.View.ExitCode
	}
	quotesLog := d.Rule != "" && len(d.Evidence) > 0 && d.Evidence[0].Source != SourceResult

	switch {
	case exit.Signal() == syscall.SIGKILL:
		return &verdict{
			cause:   "host-oom",
			summary: "the process was killed with signal 9, which is most often the kernel's answer to running out of memory",
			rule:    "killed",
		}
	case quotesLog:
		return nil
	case exit.Signal() != 0:
		return &verdict{
			cause:   diagnose.Unknown,
			summary: "the process " + exit.String() + ", and its log does not say why",
			fix:     "`envs: {PYTHONFAULTHANDLER: 1}` makes Python show the line at which it crashes",
		}
	}
	return &verdict{
		cause:   diagnose.Unknown,
		summary: "the job failed, and its log does not say why",
		fix:     "`sortie logs " + c.View.ID + "` shows how far it got; `set -x` in a script, or more logging, shows more",
	}
}
