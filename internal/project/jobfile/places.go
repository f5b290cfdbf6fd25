package jobfile

import (
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
)

// parsePlace reads the path in the project at which an input is to appear.
func parsePlace(s string) (text.Raw, error) {
	at := path.Clean(strings.ReplaceAll(s, `\`, "/"))
	if !filepath.IsLocal(at) || at == "." || strings.HasPrefix(at, "~") || strings.HasPrefix(at, "$") {
		const fix = "give a path from the workdir, such as data/train; in a container, `mounts` reaches any path"
		return "", badValue(fix, "%q is not a place in the project", s)
	}
	return text.Raw(at), nil
}

// placeInputs finds the inputs that lie inside the project, where they also appear for the job,
// and checks the places that the others have been given.
func placeInputs(p *plan.Plan, workdir string) (problems problem.List) {
	var all, given []plan.Input
	for i := range p.Roles {
		for j := range p.Roles[i].Inputs {
			in := &p.Roles[i].Inputs[j]
			at := placeInProject(string(in.Here), workdir)
			switch {
			case at == ".":
				problems.Add(problem.Errorf(problem.BadValue, "the input %s is the project itself", in.Name).
					WithFix("name the folder in it that holds the data"))
			case in.At == "":
				in.At = text.Raw(at)
			case string(in.At) != at:
				given = append(given, *in)
			}
			all = append(all, *in)
		}
	}

	for _, in := range given {
		problems.Add(checkPlace(in, all, workdir)...)
	}
	return problems
}

// placeInProject returns a path as seen from the workdir, or "" if it does not lie there.
func placeInProject(here, workdir string) string {
	if here == "" {
		return ""
	}
	// Only the parent is resolved, since the input itself may be a link out of the project.
	parent, _ := filepath.EvalSymlinks(filepath.Dir(here))
	at, err := filepath.Rel(workdir, filepath.Join(parent, filepath.Base(here)))
	if err != nil || !filepath.IsLocal(at) {
		return ""
	}
	return filepath.ToSlash(at)
}

// checkPlace makes sure that an input can be put where the job file wants it.
func checkPlace(in plan.Input, all []plan.Input, workdir string) problem.List {
	refuse := func(why string) problem.List {
		p := problem.Errorf(problem.BadValue, "the input %s cannot be at %s, since %s", in.Name, in.At, why)
		return problem.List{p.WithFix("give it another `at`")}
	}
	for _, other := range all {
		isSame := other.At == in.At && other.Data == in.Data
		if other.At != "" && !isSame && (isWithin(in.At, other.At) || isWithin(other.At, in.At)) {
			return refuse("the input " + other.Name + " is at " + string(other.At))
		}
	}
	// Through a link, the input would be put somewhere else.
	for parent := path.Dir(string(in.At)); parent != "."; parent = path.Dir(parent) {
		if info, err := os.Lstat(filepath.Join(workdir, parent)); err == nil && !info.IsDir() {
			return refuse("the project's " + parent + " is a link or a file")
		}
	}
	return nil
}

func isWithin(name, folder text.Raw) bool {
	return strings.HasPrefix(string(name)+"/", string(folder)+"/")
}
