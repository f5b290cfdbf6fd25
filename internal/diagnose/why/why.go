// Package why adds to a diagnosis what only the launcher knows: how the run
// ended, what it asked for and used, what was sent, and what worked before.
package why

import (
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/diagnose"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store/snapshot"
)

// SourceResult names the source of evidence that is sortie's own record of how a run ended.
const SourceResult = "sortie"

// A Project is the user's folder as it is now.
type Project struct {
	Dir string
	// Files are those that a submit would send.
	Files []snapshot.File
	// LeftOut says why a path would not be sent, or returns "".
	LeftOut func(name string) string
}

// A Case is a run, and what can be had of its project.
type Case struct {
	View run.View
	Plan *plan.Plan
	// Project lists the project as it is now on this machine, or returns nil.
	// It is itself nil on a target, which knows nothing of the user's machine.
	Project func() *Project
	// Sent returns a file of the run's snapshot.
	Sent func(name string) (content string, ok bool)
	// Packages returns what was installed for each role, and LastSuccess the run to compare with, or nil.
	// Both are nil where nothing is known of other runs.
	Packages    func() map[string]run.Packages
	LastSuccess func() *Success
}

// Explain turns what the logs say into the diagnosis of the run.
func (c Case) Explain(d diagnose.Diagnosis) diagnose.Diagnosis {
	c.weighEnding(&d)
	if refine := refiners[d.Cause]; refine != nil {
		refine(c, &d)
	}
	c.weighPlace(&d)
	c.weighVersions(&d)
	c.nameTheList(&d)
	c.weighRepeatedSetup(&d)
	c.weighStall(&d)

	// Paths are shown from the project's top, since the run's copy is gone and the user's own is at hand.
	for i := range d.Evidence {
		d.Evidence[i].Text = inWorkspace().ReplaceAllString(d.Evidence[i].Text, "")
	}
	if d.Kind == diagnose.Exception && c.Plan.Target.Traits.IsLocal {
		d.Fix, _, _ = strings.Cut(d.Fix, "; `sortie run --on local`")
	}
	return d
}

// role returns the role of the process that the evidence comes from, or that fell first.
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
