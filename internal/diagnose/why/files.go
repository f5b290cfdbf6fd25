package why

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/diagnose"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store/snapshot"
)

// inWorkspace matches the start of a path in a job's working folder, in format 2 or in format 1.
var inWorkspace = text.Pattern(`(/[\w.-]+)*/(job(\.\d+)?/files|sortie-\w{12}(\.\d+)?-\d+)/work/`)

// missingFile explains a file that the job lacked, and that this machine has.
func missingFile(c Case, d *diagnose.Diagnosis) {
	name := inWorkspace().ReplaceAllString(d.Values["path"], "")
	if name == "" || c.Project == nil {
		return
	}
	role, _ := c.role(d)
	seesThisMachine := c.Plan.Target.Traits.IsLocal && role.Image == nil
	_, statErr := os.Stat(name)

	switch {
	case name == ".git" || strings.HasPrefix(name, ".git/"):
		d.Summary = "the script reads a file in the project's .git folder, which is not sent"
		d.Fix = "ask git itself, as in `git rev-parse HEAD`, or read the commit from `$SORTIE_GIT_COMMIT`"
	case !path.IsAbs(name):
		c.explainLeftOut(path.Clean(name), d)
	case statErr == nil && !seesThisMachine:
		d.Summary = name + " is a path of this machine, which the job does not see"
		d.Fix = inputFix(name) + "; for a file of the project, use a relative path"
	}
}

func inputFix(name string) string {
	return fmt.Sprintf("add `inputs: {data: %s}`, and read it at $SORTIE_INPUT_DATA", name)
}

// explainLeftOut explains a file that the project has here, and that the run lacked. It reports whether this is one.
func (c Case) explainLeftOut(name string, d *diagnose.Diagnosis) bool {
	if c.Project == nil {
		return false
	}
	tree := c.Project()
	if tree == nil {
		return false
	}
	info, err := os.Stat(filepath.Join(tree.Dir, filepath.FromSlash(name)))
	if err != nil {
		return false
	}
	if _, wasSent := c.Sent(name); wasSent {
		return false
	}

	why := tree.LeftOut(name)
	switch {
	case !filepath.IsLocal(name):
		d.Summary = name + " is on this machine, but outside the project, so it was not sent"
		d.Fix = inputFix(name)
	case why != "":
		d.Summary = fmt.Sprintf("%s is on this machine, and was not sent: %s", name, why)
		d.Fix = fmt.Sprintf("add a line `!%s` to .sortieignore", name)
		top, _, isInFolder := strings.Cut(name, "/")
		if mayBeData := (info.IsDir() || isInFolder) && path.Ext(name) != ".py"; mayBeData {
			d.Fix = fmt.Sprintf("add `inputs: {data: ./%s}`, or a line `!%s` to .sortieignore", top, name)
		}
	case slices.ContainsFunc(tree.Files, func(f snapshot.File) bool { return f.Path == name }):
		d.Summary = name + " is in the project now, and was not when the run was submitted"
		d.Fix = "submit it again with `sortie run`; `rerun` uses the frozen code"
	default:
		return false
	}
	return true
}

// readOnlyInput names the input that a job has tried to write in.
func readOnlyInput(c Case, d *diagnose.Diagnosis) {
	role, _ := c.role(d)
	name := path.Clean(inWorkspace().ReplaceAllString(d.Values["path"], ""))
	for _, in := range role.Inputs {
		rest, isInside := pathInInput(in, name)
		if !isInside {
			continue
		}
		top := cmp.Or(string(in.At), "$"+plan.InputVariable(in.Name))
		d.Summary = fmt.Sprintf("the job writes to %s, and the input %s is read-only", path.Join(top, rest), in.Name)
		d.Fix = "write beside the code or in $SORTIE_OUTPUT, or copy the data to $SORTIE_SCRATCH in `setup` " +
			"and work there; new files can be made only at an input's top"
		return
	}
}

// pathInInput returns what follows an input's own path in a name, if the name starts with that.
func pathInInput(in plan.Input, name string) (rest string, isInside bool) {
	if in.There != "" && strings.HasPrefix(name, string(in.There)) {
		return "", false // It is the user's own folder, and not sortie that forbids the write.
	}
	if in.At != "" {
		if rest, isInside := strings.CutPrefix(name+"/", string(in.At)+"/"); isInside {
			return rest, true
		}
	}
	for _, folder := range []string{in.Name, in.Tree} {
		if _, rest, isInside := strings.Cut(name+"/", "/inputs/"+folder+"/"); isInside && folder != "" {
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
	nodes := c.Plan.Nodes()
	hasFailed := func(n plan.Node) bool { return n.Role.Name == cause.Role && n.FirstIndex() == cause.Index }
	at := slices.IndexFunc(nodes, hasFailed)
	if at < 0 || !c.Plan.RepeatsSetup(nodes[at]) {
		return
	}

	// A step that moves or deletes a file finds it missing the second time.
	saysSo := alreadyDone().MatchString(strings.Join(c.View.LastLines, "\n"))
	if saysSo || d.Cause == diagnose.Unknown || d.Cause == "file-not-found" {
		d.Summary = "the setup worked on the first node and failed on a later one, " +
			"which found that work already done in the folder that they share"
		d.Fix = "set `workspace: per-node` to give each node a folder of its own, " +
			"or let the step pass when its work is done, as `mkdir -p` does"
	}
}
