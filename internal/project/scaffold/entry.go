package scaffold

import (
	"path"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/lib/text"
)

const (
	// python is not "python", which many clusters lack outside an environment.
	python  = "python3"
	rscript = "Rscript"
	julia   = "julia"
)

// scriptKinds is in order of preference.
var scriptKinds = []struct{ extension, program string }{
	{extension: ".py", program: python},
	{extension: ".R", program: rscript},
	{extension: ".r", program: rscript},
	{extension: ".jl", program: julia},
	{extension: ".sh", program: "bash"},
}

// programFor returns what runs a file, or "" if it is not a script.
func programFor(name string) string {
	for _, kind := range scriptKinds {
		if path.Ext(name) == kind.extension {
			return kind.program
		}
	}
	return ""
}

// An entry is where a job starts.
type entry struct {
	// file is empty if the script is not known. rivals then lists those that are equally likely.
	file   string
	rivals []string
}

// A candidate is a script that may be the entry.
type candidate struct{ name, source string }

// A sign is something that makes a candidate likely.
type sign func(c candidate) bool

var (
	mainGuard    = text.Pattern(`(?m)^if\b.*['"]__main__['"]`)
	trainingName = text.Pattern(`^(run_|main_)?(pre_?train|train|fine_?tune)`)
	trainingCall = text.Pattern(`\.(backward|fit|learn)\(|(?i:trainer)\.train\(|\bvalue_and_grad\(|\bGradientTape\(`)
	// sideName matches the scripts that come before or after a training.
	sideName = text.Pattern(`(?i)^(eval|infer|predict|sample|demo|download|prep|convert|export|bench|utils?\.)`)
)

func (c candidate) isAtTop() bool { return !strings.Contains(c.name, "/") }

func (c candidate) isNamed(base string) bool { return path.Base(c.name) == base }

func (c candidate) hasTrainingName() bool { return trainingName().MatchString(path.Base(c.name)) }

func (c candidate) isForSideWork() bool { return sideName().MatchString(path.Base(c.name)) }

// strongSigns show that a script trains, or that it is the main one. The surest comes first.
var strongSigns = []sign{
	func(c candidate) bool { return c.isAtTop() && c.hasTrainingName() },
	func(c candidate) bool { return c.isNamed("train.py") },
	func(c candidate) bool { return c.isNamed("__main__.py") },
	func(c candidate) bool { return c.isNamed("main.py") },
	candidate.hasTrainingName,
	func(c candidate) bool { return trainingCall().MatchString(c.source) && !c.isForSideWork() },
}

// weakSigns only show that there is nothing better.
var weakSigns = []sign{
	func(c candidate) bool { return c.isAtTop() && mainGuard().MatchString(c.source) && !c.isForSideWork() },
	func(c candidate) bool { return c.isAtTop() && !c.isForSideWork() },
	func(c candidate) bool { return mainGuard().MatchString(c.source) && !c.isForSideWork() },
}

// findEntry takes a script with a usual name, or else goes by the surest sign that any script shows.
func (p project) findEntry() entry {
	if name := p.usualEntry(); name != "" {
		return entry{file: name}
	}
	candidates := p.candidates()
	if len(candidates) == 1 && candidates[0].isAtTop() {
		return entry{file: candidates[0].name}
	}
	for _, shows := range slices.Concat(strongSigns, weakSigns) {
		var names []string
		for _, c := range candidates {
			if shows(c) {
				names = append(names, c.name)
			}
		}
		if len(names) == 1 {
			return entry{file: names[0]}
		}
		if len(names) > 1 { // A weaker sign would pick the wrong one as often as not.
			return entry{rivals: names}
		}
	}
	return entry{}
}

func (p project) usualEntry() string {
	for _, stem := range []string{"train", "main", "run"} {
		for _, folder := range []string{"", "src/", "scripts/"} {
			for _, kind := range scriptKinds {
				name := folder + stem + kind.extension
				if p.has(name) && (candidate{name: name, source: p.read(name)}).doesSomething() {
					return name
				}
			}
		}
	}
	return ""
}

var (
	toolingName = text.Pattern(`^(\.|test_|(test|setup|install|conftest|noxfile|__init__)\.)|_test\.`)
	// sideFolder matches the paths in folders that hold tests, documents or other people's code.
	sideFolder = text.Pattern(`(?i)(^|/)(\.[^/]+|tests?|docs?|notebooks?|third_?party|vendor|external|node_modules)/`)
)

// maxEntryDepth is how many folders down an entry script is looked for.
const maxEntryDepth = 3

// candidates returns the scripts that do something when they are run, other than plot.
func (p project) candidates() (found []candidate) {
	for _, name := range p.names {
		isAside := toolingName().MatchString(path.Base(name)) || sideFolder().MatchString(name)
		if programFor(name) == "" || isAside || strings.Count(name, "/") > maxEntryDepth {
			continue
		}
		c := candidate{name: name, source: p.read(name)}
		if c.doesSomething() && !c.onlyPlots() {
			found = append(found, c)
		}
	}
	return found
}

func (c candidate) doesSomething() bool {
	if programFor(c.name) == python {
		return doesWork(c.source)
	}
	return text.CommandLines(c.source) != nil
}

var (
	plottingName = text.Pattern(`(?i)(^|[/_-])(plot(s|ter|ting)?|visuali[sz]\w+|vi[sz]|figures?|figs?)([/_.\d-]|$)`)
	plottingCode = text.Pattern(`\b(matplotlib|seaborn|plotly|altair|bokeh|ggplot2)\b`)
	learningCode = text.Pattern(`\b(torch|jax|tensorflow|keras|sklearn|xgboost|lightgbm|gym(nasium)?|caret|tidymodels)\b`)
)

// onlyPlots reports whether a script is named for plotting, or plots with no sign of a model.
func (c candidate) onlyPlots() bool {
	if plottingName().MatchString(c.name) {
		return true
	}
	learns := c.hasTrainingName() || learningCode().MatchString(c.source) || trainingCall().MatchString(c.source)
	return plottingCode().MatchString(c.source) && !learns
}
