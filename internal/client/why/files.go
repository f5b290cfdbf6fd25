package why

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/diagnose"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
)

// readOnlyInput names the input that a job has tried to write in.
func readOnlyInput(c Case, d *diagnose.Diagnosis) {
	role, _ := c.role(d)
	name := path.Clean(inWorkspace().ReplaceAllString(d.Values["path"], ""))
	for _, in := range role.Inputs {
		if rest, isInside := pathInInput(in, name); isInside {
			d.Summary = fmt.Sprintf("the job writes to %s, and the input %s is read-only", path.Join(cmp.Or(string(in.At), "$"+plan.InputVariable(in.Name)), rest), in.Name)
			d.Fix = "write beside the code or in $SORTIE_OUTPUT, or copy the data to $SORTIE_SCRATCH in `setup` and work there; new files can be made only at an input's top"
			return
		}
	}
}

// pathInInput returns what follows an input's own path in a name, if the name starts with that.
func pathInInput(in plan.Input, name string) (rest string, isInside bool) {
	if in.There != "" && strings.HasPrefix(name, string(in.There)) {
		return "", false // It is the user's own folder, and not sortie that forbids the write.
	}
	if in.At != "" {
		if rest, isInside = strings.CutPrefix(name+"/", string(in.At)+"/"); isInside {
			return rest, true
		}
	}
	for _, folder := range []string{in.Name, in.Tree} {
		if _, rest, isInside = strings.Cut(name+"/", "/inputs/"+folder+"/"); isInside && folder != "" {
			return rest, true
		}
	}
	return "", false
}

// alreadyDone matches what tools say when they find their own work done.
var alreadyDone = text.Pattern(`(?i)\bexists\b|already|not empty|overwrite|replace .*\?`)

// weighRepeatedSetup explains a setup that has worked on the first node, and fails on another in the same folder.
func (c Case) weighRepeatedSetup(d *diagnose.Diagnosis) {
	cause := c.View.Cause
	if c.View.Reason != run.ReasonSetupFailed || cause == nil || c.Plan.Workspace != plan.Shared {
		return
	}
	at := slices.IndexFunc(c.Plan.Nodes(), func(n plan.Node) bool { return n.Role.Name == cause.Role && n.FirstIndex() == cause.Index })
	if at < 0 || !c.Plan.RepeatsSetup(c.Plan.Nodes()[at]) {
		return
	}
	// A step that moves or deletes a file finds it missing the second time.
	saysSo := alreadyDone().MatchString(strings.Join(c.View.LastLines, "\n"))
	if saysSo || d.Cause == diagnose.Unknown || d.Cause == "file-not-found" {
		d.Summary = "the setup worked on the first node and failed on a later one, which found that work already done in the folder that they share"
		d.Fix = "set `workspace: per-node` to give each node a folder of its own, or let the step pass when its work is done, as `mkdir -p` does"
	}
}
