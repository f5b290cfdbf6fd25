package jobfile

import (
	"cmp"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
)

// runPrefix starts an input that an earlier run has made.
const runPrefix = "run:"

// parseRunInput reads what follows runPrefix: RUN, or RUN/PATH.
func parseRunInput(s string) (plan.Data, error) {
	const fix = "write run:RUN/PATH, with a path below that run's working folder, or run:RUN/outputs/PATH"
	ref, below, _ := strings.Cut(s, "/")
	if ref == "" {
		return plan.Data{}, badValue(fix, "%q names no run", runPrefix+s)
	}
	below = path.Clean(below)
	if !filepath.IsLocal(below) {
		return plan.Data{}, badValue(fix, "%q leads out of the run's working folder", runPrefix+s)
	}
	if below == "." {
		below = ""
	}
	return plan.Data{Run: ref, Path: text.Raw(below)}, nil
}

// applyEarlier applies the flags that name earlier runs. The client finds out which runs those are.
func (f Flags) applyEarlier(p *plan.Plan, problems *problem.List) {
	for _, ref := range f.After {
		p.After = append(p.After, plan.Earlier{Run: ref})
	}
	if f.From != "" {
		p.From = f.From
	}
	if slices.Contains(f.After, "") {
		problems.Add(problem.Errorf(problem.BadValue, "--after is empty").WithFix("name a run"))
	}
	if p.From != "" && p.Sweep != nil {
		problems.Add(problem.Errorf(problem.BadValue, "a sweep cannot start from copies of a run's files").
			WithFix("let its trials share them, as with `--input start=run:%s/PATH`", p.From))
	}
}

// applyInputs gives every role the inputs of --input.
func (f Flags) applyInputs(p *plan.Plan, problems *problem.List) {
	for _, pair := range f.Inputs {
		in, ok := parseGiven(problems, "--input", cmp.Or(pair, "="), parseInputFlag)
		if !ok {
			continue
		}
		for i := range p.Roles {
			p.Roles[i].Inputs = setInput(p.Roles[i].Inputs, in)
		}
	}
}

// parseInputFlag reads NAME=SOURCE. A path starts from the current folder.
func parseInputFlag(pair string) (plan.Input, error) {
	name, source, hasSource := strings.Cut(pair, "=")
	if !hasSource || !processName().MatchString(name) {
		const fix = "write NAME=SOURCE, as in data=run:prep/data; a name has up to 40 letters, digits, - and _"
		return plan.Input{}, badValue(fix, "%q does not start with a name and =", pair)
	}
	here := draft{base: "."}
	data, err := here.parseInput(source)
	return plan.Input{Name: name, Data: data}, err
}

// setInput adds an input. One that replaces another also takes its place in the project, where the script looks for it.
func setInput(inputs []plan.Input, in plan.Input) []plan.Input {
	inputs = slices.Clone(inputs)
	for i, other := range inputs {
		if plan.InputVariable(other.Name) == plan.InputVariable(in.Name) {
			in.At = other.At
			inputs[i] = in
			return inputs
		}
	}
	return append(inputs, in)
}
