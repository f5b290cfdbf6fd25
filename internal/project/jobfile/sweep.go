package jobfile

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/yamlfile"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/plan/search"
)

const maxTrials = 10_000

func readSweep(n yamlfile.Node) *plan.Sweep {
	s := &plan.Sweep{}
	hasGoal := false
	var listed []plan.Param
	var settings [][]string
	n.Read(yamlfile.Fields{
		"method": func(n yamlfile.Node) { s.Method = n.OneOf(plan.Grid, plan.Random, plan.Bayes) },
		"metric": func(n yamlfile.Node) { s.Metric = n.Text() },
		"goal": func(n yamlfile.Node) {
			hasGoal = true
			s.Maximize = strings.HasPrefix(n.OneOf("minimize", "maximize", "minimise", "maximise"), "max")
		},
		"max_trials": func(n yamlfile.Node) { s.Trials = yamlfile.As(n, wholeNumber(1, maxTrials)) },
		"parallel":   func(n yamlfile.Node) { s.Parallel = yamlfile.As(n, wholeNumber(1, maxTrials)) },
		"early_stop": func(n yamlfile.Node) { s.EarlyStop = n.Bool() },
		"seed":       func(n yamlfile.Node) { s.Seed = n.Text() },
		"args":       func(n yamlfile.Node) { s.Args = n.OneOf(plan.FlagArgs, plan.HydraArgs, plan.NoArgs) },
		"params":     func(n yamlfile.Node) { s.Params = readParams(n) },
		"trials":     func(n yamlfile.Node) { listed, settings = readSettings(n) },
	}, map[string]string{"parameters": `did you mean "params"?`})
	addSettings(n, s, listed, settings)

	if s.Method == "" {
		s.Method = defaultMethod(s)
	}
	noteHydraNames(n, s)
	switch {
	case s.Params == nil:
		n.Fail("this sweep has no parameters", "add `params:`, with a list or {min, max} for each, or list settings in `trials:`")
	case s.Metric == "" && (s.Method == plan.Bayes || s.EarlyStop || hasGoal):
		n.Fail("bayes, early_stop and goal need a metric", "add `metric:`, with a name that `sortie metrics` shows")
	case s.Method == plan.Grid:
		fitGrid(n, s)
	case s.Trials == 0:
		n.Fail("a "+s.Method+" sweep needs a number of trials", "add `max_trials:`")
	}
	return s
}

// noteHydraNames takes a name that no flag can have, such as +seed or model/encoder, for one of Hydra's.
func noteHydraNames(n yamlfile.Node, s *plan.Sweep) {
	at := slices.IndexFunc(s.Params, func(p plan.Param) bool { return strings.ContainsAny(p.Name, "+/@") })
	switch {
	case at < 0:
	case s.Args == "":
		s.Args = plan.HydraArgs
	case s.Args == plan.FlagArgs:
		n.Fail(s.Params[at].Name+" cannot be a flag's name", "rename it, or set `args: hydra`")
	}
}

// gridSize counts the combinations of the parameters' values. A range of real numbers makes it infinite.
func gridSize(s *plan.Sweep) float64 {
	size := 1.0
	for _, p := range search.Axes(s) {
		size *= search.Size(p)
	}
	return size
}

// defaultMethod is a grid if the sweep can try every combination.
func defaultMethod(s *plan.Sweep) string {
	size := gridSize(s)
	hasTooFewTrials := s.Trials > 0 && float64(s.Trials) < size
	if math.IsInf(size, 1) || hasTooFewTrials {
		return plan.Random
	}
	return plan.Grid
}

// fitGrid checks a grid's size, and gives it one trial for each combination unless it asks for fewer.
func fitGrid(n yamlfile.Node, s *plan.Sweep) {
	size := gridSize(s)
	switch {
	case math.IsInf(size, 1):
		n.Fail("a grid cannot cover a range of real numbers",
			"list the values, add `type: int`, or use the method random or bayes")
	case size > maxTrials:
		n.Fail("this grid has "+strconv.FormatFloat(size, 'f', 0, 64)+" trials, and the limit is 10,000",
			"give fewer values, or use the method random or bayes with max_trials")
	case s.Trials == 0 || s.Trials > int(size):
		s.Trials = int(size)
	case s.Trials < int(size):
		n.Report(problem.Warnf(problem.BadValue,
			"max_trials cuts this grid of %d short, so its first parameters' later values are never tried", int(size)).
			WithFix("use the method random, or leave max_trials out"))
	}
}

func readParams(n yamlfile.Node) []plan.Param {
	var params []plan.Param
	for name, value := range n.Pairs() {
		checkParamName(name, value, params)
		params = append(params, readParam(name, value))
	}
	return params
}

var paramName = text.Pattern(`^\+{0,2}[A-Za-z_][\w./@-]*$`)

func parseReal(s string) (float64, error) {
	value, err := strconv.ParseFloat(strings.TrimSpace(s), 64)
	if err != nil || math.IsNaN(value) || math.Abs(value) > 1e15 {
		return 1, badValue("write one such as 3 or 1e-5, up to 1e15", "%q is not a number that a range can have", s)
	}
	return value, nil
}

func checkParamName(name string, n yamlfile.Node, others []plan.Param) {
	if !paramName().MatchString(name) {
		n.Fail("this cannot be a flag's name",
			"start with a letter, use letters, digits, -, _ and ., and leave out the leading --")
	}
	variable := plan.Param{Name: name}.Variable()
	if slices.ContainsFunc(others, func(other plan.Param) bool { return other.Variable() == variable }) {
		n.Fail("another parameter is also "+variable, "rename one of them")
	}
}

func readParam(name string, n yamlfile.Node) plan.Param {
	if n.IsMapping() {
		return readRange(name, n)
	}
	values := n.Texts()
	if values == nil {
		n.Fail("this has no values", "list some, or write {min: …, max: …}")
	}
	return plan.Param{Name: name, Values: values}
}

// readRange reads {min, max}. A range that is wrong becomes one value, so that the sweep's size adds no second fault.
func readRange(name string, n yamlfile.Node) plan.Param {
	p := plan.Param{Name: name}
	ends := 0
	readEnd := func(n yamlfile.Node) float64 {
		ends++
		return yamlfile.As(n, parseReal)
	}
	n.Read(yamlfile.Fields{
		"min":   func(n yamlfile.Node) { p.Min = readEnd(n) },
		"max":   func(n yamlfile.Node) { p.Max = readEnd(n) },
		"scale": func(n yamlfile.Node) { p.Log = n.OneOf("linear", "log") == "log" },
		"type":  func(n yamlfile.Node) { p.Whole = n.OneOf("float", "int") == "int" },
	}, map[string]string{"values": "write the list itself, as in `" + name + ": [1, 2]`"})
	if p.Whole {
		p.Min = math.Ceil(p.Min)
		p.Max = math.Floor(p.Max)
	}

	switch {
	case ends < 2:
		n.Fail("a range needs both ends", "give min and max")
	case p.Min > p.Max:
		n.Fail("this range is empty", "make min less than max")
	case p.Log && p.Min <= 0:
		n.Fail("a log scale cannot reach zero", "make min greater than 0, or remove `scale: log`")
	default:
		return p
	}
	return plan.Param{Name: name, Values: []string{""}}
}

// isSimple reports whether words that are appended to a script reach the only program in it.
func isSimple(script string) bool {
	file, err := syntax.NewParser().Parse(strings.NewReader(strings.TrimSpace(script)+" appended"), "")
	if err != nil || len(file.Stmts) != 1 {
		return false
	}
	call, ok := file.Stmts[0].Cmd.(*syntax.CallExpr)
	return ok && len(call.Args) > 1 && call.Args[len(call.Args)-1].Lit() == "appended"
}
