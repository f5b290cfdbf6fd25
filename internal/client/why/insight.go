// Package why adds to a diagnosis what only the launcher knows: how the run
// ended, what it asked for and used, what was sent, and what worked before.
package why

import (
	"slices"
	"strings"
	"syscall"

	"github.com/sortie/sortie/internal/diagnose"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/project/files"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/target"
)

// A Case is a run, and what can be had of its project.
type Case struct {
	View run.View
	Plan *plan.Plan
	// Project lists the project as it is now on this machine, or returns nil.
	Project func() *files.Tree
	// Sent returns a file of the run's snapshot.
	Sent func(name string) (content string, ok bool)
}

// Explain turns what the logs say into the diagnosis of the run.
func (c Case) Explain(d diagnose.Diagnosis) diagnose.Diagnosis {
	c.weighEnding(&d)
	if add := insights[d.Cause]; add != nil {
		add(c, &d)
	}
	c.weighRepeatedSetup(&d)
	for i := range d.Evidence { // the run's copy of the project is gone, and the user's own is at hand
		d.Evidence[i].Text = inWorkspace().ReplaceAllString(d.Evidence[i].Text, "")
	}
	if d.Kind == diagnose.Exception && c.Plan.Target.Traits.IsLocal {
		d.Fix, _, _ = strings.Cut(d.Fix, "; `sortie run --on local`")
	}
	return d
}

// role is that of the process that the evidence comes from, or that fell first.
func (c Case) role(d *diagnose.Diagnosis) (*plan.Role, run.RoleView) {
	var name string
	if len(d.Evidence) > 0 && strings.Contains(d.Evidence[0].Source, "/") {
		name, _, _ = strings.Cut(d.Evidence[0].Source, "/")
	} else if c.View.Cause != nil {
		name = c.View.Cause.Role
	}
	at := max(0, slices.IndexFunc(c.Plan.Roles, func(r plan.Role) bool { return r.Name == name }))
	if at < len(c.View.Roles) {
		return &c.Plan.Roles[at], c.View.Roles[at]
	}
	return &c.Plan.Roles[at], run.RoleView{}
}

// weighEnding lets the scheduler's verdict and the runner's events overrule the logs, or fill in for them.
func (c Case) weighEnding(d *diagnose.Diagnosis) {
	v := c.View
	impose := func(cause, summary, fix string) {
		*d = diagnose.Diagnosis{Cause: cause, Summary: summary, Fix: fix, Harmless: d.Harmless, Evidence: []diagnose.Evidence{}}
		if cause != diagnose.None {
			d.Evidence = append(d.Evidence, diagnose.Evidence{Source: target.SourceResult, Text: v.Message})
		}
	}
	const resume = "save checkpoints and set `resume: true`"
	isVague := d.Cause == diagnose.Unknown || d.Cause == diagnose.None
	var signal syscall.Signal
	if v.ExitCode != nil {
		signal = process.Exit{Code: *v.ExitCode}.Signal()
	}
	switch {
	case v.State == run.Succeeded:
	case v.State == run.Running && v.Message != "" && !d.IsFirsthand():
		impose(diagnose.None, v.Message, "")
	case !v.State.Final() || v.State == run.Cancelled:
		if !d.IsFirsthand() || d.Kind == diagnose.Exception && v.State == run.Cancelled && strings.Contains(d.Summary, "Interrupt") {
			impose(diagnose.None, "the run is "+string(v.State)+", and nothing in its logs says that it has failed", "")
		}
	case v.Reason == run.ReasonTimeLimit && c.Plan.Resume != nil:
		impose("time-limit", "the run used up all of its attempts", "raise `resume: {max_attempts: ...}` or `--time`; `sortie rerun "+v.ID+" --resume` goes on from here")
	case v.Reason == run.ReasonTimeLimit:
		impose("time-limit", "the job reached its time limit", "raise `resources: {time: ...}` or `--time`, or "+resume+"; `sortie rerun "+v.ID+" --resume` starts from this run's files")
	case v.Reason == run.ReasonOutOfMemory:
		impose("host-oom", "the job used more memory than it had, and was killed", "")
	case v.Reason == run.ReasonPreempted:
		impose("preempted", "a machine was taken away for other work", resume+", or use machines that cannot be preempted")
	case v.Reason == run.ReasonNodeLost && (d.Kind != diagnose.Root && d.Kind != diagnose.Specific || d.Cause == "node-failure"):
		impose("node-failure", "a node, or sortie's runner on it, was lost; nothing says that the job is at fault", "run it again; to have that done for you, "+resume)
	case !isVague:
	case signal == syscall.SIGKILL:
		impose("host-oom", "the process was killed with signal 9, which is most often the kernel's answer to running out of memory", "")
		d.Rule = "killed"
	case len(d.Evidence) > 0 && d.Evidence[0].Source != target.SourceResult:
	case signal != 0:
		impose(diagnose.Unknown, "the process "+process.Exit{Code: *v.ExitCode}.String()+", and its log does not say why", "`envs: {PYTHONFAULTHANDLER: 1}` makes Python show the line at which it crashes")
	default:
		impose(diagnose.Unknown, "the job failed, and its log does not say why", "`sortie logs "+v.ID+"` shows how far it got; `set -x` in a script, or more logging, shows more")
	}
}
