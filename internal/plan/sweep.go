package plan

import (
	"slices"
	"strconv"
	"strings"

	"github.com/sortie/sortie/internal/lib/text"
)

// The methods of a sweep.
const (
	Grid   = "grid"
	Random = "random"
	Bayes  = "bayes"
)

// The ways in which a trial's values are written on its command line.
const (
	// FlagArgs writes --name=value.
	FlagArgs = "flags"
	// HydraArgs writes name=value.
	HydraArgs = "hydra"
	// NoArgs leaves the command as it is.
	NoArgs = "none"
)

// A Sweep runs a job many times, with other values each time.
type Sweep struct {
	Method   string `json:"method"`
	Metric   string `json:"metric,omitempty"`
	Maximize bool   `json:"maximize,omitempty"`
	Trials   int    `json:"trials"`
	// Parallel is read through Plan.Workers.
	Parallel  int     `json:"parallel,omitempty"`
	EarlyStop bool    `json:"early_stop,omitempty"`
	Seed      string  `json:"seed,omitempty"`
	Params    []Param `json:"params"`
	// Settings, if there are any, are the only combinations that the first of Params take. Each has a value for every one of those, or Unset.
	Settings [][]string `json:"settings,omitempty"`
	// Args is FlagArgs, HydraArgs or NoArgs. Empty means FlagArgs, once a check has found no sign of Hydra.
	Args string `json:"args,omitempty"`
}

// Unset is the value of a parameter that a trial does not get. No argument can hold it.
const Unset = "\x00"

// ParamsWithValues returns copies of parameters that list the values which some settings give them.
func ParamsWithValues(params []Param, settings [][]string) []Param {
	listed := make([]Param, len(params))
	for i, p := range params {
		listed[i] = Param{Name: p.Name, Flag: p.Flag, Switch: p.Switch}
		seen := map[string]bool{Unset: true}
		for _, setting := range settings {
			if !seen[setting[i]] {
				seen[setting[i]] = true
				listed[i].Values = append(listed[i].Values, setting[i])
			}
		}
	}
	return listed
}

// Only returns a sweep that runs just these trials, each of which has a value for every parameter.
func (s *Sweep) Only(trials [][]string) *Sweep {
	only := *s
	only.Method = Grid
	only.Trials = len(trials)
	only.Params = ParamsWithValues(s.Params, trials)
	only.Settings = trials
	return &only
}

// A Param is a list of values, as they were typed, or else a range.
type Param struct {
	Name   string   `json:"name"`
	Values []string `json:"values,omitempty"`
	Min    float64  `json:"min,omitempty"`
	Max    float64  `json:"max,omitempty"`
	Log    bool     `json:"log,omitempty"`
	Whole  bool     `json:"whole,omitempty"`
	// Flag is the script's own spelling of the flag, if that is not --Name.
	Flag string `json:"flag,omitempty"`
	// Switch is set if the script's flag cannot be given true or false as its value.
	Switch *Switch `json:"switch,omitempty"`
}

// A Switch holds the words that turn a setting on and off. An empty one is left out.
type Switch struct {
	On  string `json:"on,omitempty"`
	Off string `json:"off,omitempty"`
}

var seedName = text.Pattern(`(?i)(^\+*|\.)seed$`)

// IsSeed reports whether the parameter is named seed, also in Hydra's ways: +seed, or trainer.seed.
func (p Param) IsSeed() bool { return seedName().MatchString(p.Name) }

var notInName = text.Pattern(`[^A-Z0-9]`)

// Variable returns the name of the variable that holds a trial's value.
func (p Param) Variable() string {
	name := strings.TrimLeft(p.Name, "+") // That is how Hydra is told to add a key.
	return "SORTIE_PARAM_" + notInName().ReplaceAllString(strings.ToUpper(name), "_")
}

// mostUnpacked bounds the files of code that a sweep's trials have unpacked at once, since sites limit a user's files.
const mostUnpacked = 200_000 - 1

// Workers is how many trials may run at once; 1 for a plain run. Unless the sweep says, only a
// scheduler's own limits and mostUnpacked hold back trials that need not learn from each other.
func (p *Plan) Workers() int {
	s := p.Sweep
	switch {
	case s == nil:
		return 1
	case s.Parallel > 0:
		return min(s.Parallel, s.Trials)
	case p.Target.Traits.QueuesTrials && s.Method != Bayes && !s.EarlyStop:
		filesPerTrial := max(1, p.Snapshot.Files*p.Folders())
		return min(s.Trials, max(1, mostUnpacked/filesPerTrial))
	}
	return 1
}

// Rounds is the most trials' time that one worker can be busy for; 1 for a plain run.
func (p *Plan) Rounds() int {
	if p.Sweep == nil {
		return 1
	}
	// A worker takes its last trial no later than when all have had an even share of the others.
	return (p.Sweep.Trials+p.Workers()-2)/p.Workers() + 1
}

// Machines lists the nodes of all workers, which in the cloud is a machine each.
func (p *Plan) Machines() []Node { return slices.Repeat(p.Nodes(), p.Workers()) }

// TrialID returns the id by which a trial is a run of its own.
func TrialID(sweep string, n int) string { return sweep + "." + strconv.Itoa(n) }

// SplitID takes a TrialID apart. For any other id, the trial is 0.
func SplitID(id string) (run string, trial int) {
	dot := strings.LastIndexByte(id, '.')
	if dot < 0 {
		return id, 0
	}
	trial, _ = strconv.Atoi(id[dot+1:])
	if trial < 1 {
		return id, 0
	}
	return id[:dot], trial
}

// IsTrial reports whether the plan is of one trial of a sweep.
func (p *Plan) IsTrial() bool {
	_, trial := SplitID(p.ID)
	return trial > 0
}

var takesOwnValues = text.Pattern(`\$\{?([@*1]|SORTIE_PARAM_)`)

// TakesOwnValues reports whether a script says itself where a trial's values go.
func (c Command) TakesOwnValues() bool { return takesOwnValues().MatchString(string(c.Script)) }

// IsOneLine reports whether a script has one line, once its continued lines are joined.
func (c Command) IsOneLine() bool {
	joined := strings.ReplaceAll(strings.TrimSpace(string(c.Script)), "\\\n", "")
	return !strings.Contains(joined, "\n")
}

// Trial returns the plan of a sweep's trial, which has these values for its parameters.
func (p *Plan) Trial(n int, values []string) *Plan {
	var args []text.Raw
	var envs []Env
	for i, param := range p.Sweep.Params {
		if values[i] == Unset {
			continue
		}
		if arg := param.argument(p.Sweep.Args, values[i]); arg != "" {
			args = append(args, text.Raw(arg))
		}
		envs = append(envs, Literal(param.Variable(), values[i]))
	}

	trial := *p
	trial.ID = TrialID(p.ID, n)
	trial.Sweep = nil
	trial.Roles = slices.Clone(p.Roles)
	for i := range trial.Roles {
		role := &trial.Roles[i]
		role.Setup.Envs = slices.Concat(envs, role.Setup.Envs)
		role.Command = role.Command.withArgs(args)
	}
	return &trial
}

// withArgs appends args to a list of words or to a script of one line. Any other script gets them as "$@".
func (c Command) withArgs(args []text.Raw) Command {
	line := strings.TrimSpace(string(c.Script))
	switch {
	case args == nil:
	case c.Words != nil:
		c.Words = slices.Concat(c.Words, args)
	case !c.IsOneLine() || c.TakesOwnValues():
		c.Args = args
	case line != "":
		c.Script = text.Raw(line + " " + text.Quote(text.Convert[string](args)...))
	}
	return c
}
