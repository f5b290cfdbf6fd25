package preflight

import (
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/project/files"
)

// inferArguments fits the way in which a sweep writes its values to what the job's scripts are seen to take.
func inferArguments(p *plan.Plan, tree *files.Tree) (notes []string) {
	// Other copies of the plan share these.
	sweep := *p.Sweep
	sweep.Params = slices.Clone(sweep.Params)
	p.Sweep = &sweep

	var programs []program
	for i := range p.Roles {
		programs = append(programs, parseRole(&p.Roles[i]).run.programs(tree)...)
	}
	// Of a script's programs, only those that are given "$@" get the values.
	if given := slices.DeleteFunc(slices.Clone(programs), program.lacksScriptArguments); len(given) > 0 {
		programs = given
	}

	if sweep.Args == "" && slices.ContainsFunc(programs, program.takesOverrides) {
		sweep.Args = plan.HydraArgs
		return []string{"trials get their values as name=value, which is what the script takes; `sweep.args` changes that"}
	}
	if sweep.Args != "" && sweep.Args != plan.FlagArgs {
		return nil
	}

	var options []option
	for _, program := range programs {
		options = append(options, program.options()...)
	}
	for i := range sweep.Params {
		fitToOptions(&sweep.Params[i], options)
	}
	return nil
}

func (p program) lacksScriptArguments() bool {
	return !slices.ContainsFunc(p.words, word.isScriptArguments)
}

func (w word) isScriptArguments() bool {
	return slices.Contains(w.variables, "@") || slices.Contains(w.variables, "*")
}

// takesOverrides reports whether a program reads name=value. The nearest source that parses a command line decides.
func (p program) takesOverrides() bool {
	for _, source := range p.sources {
		if containsAny(source, "hydra.main(", "hydra_runner(", ".hydra_main(", "OmegaConf.from_cli(") {
			return true
		}
		if containsAny(source, "parse_args", "parse_known_args", "@click.", "app.run(", "Fire(", "LightningCLI") {
			return false
		}
	}
	return false
}

// reviewOverrides warns of a command whose own overrides are parted from a trial's, since Hydra takes only one row of them.
func (r role) reviewOverrides(p *plan.Plan, tree *files.Tree) (problems problem.List) {
	if p.Sweep == nil || p.Sweep.Args != plan.HydraArgs {
		return nil
	}
	for _, program := range r.run.programs(tree) {
		if flag := program.flagAfterOverride(); flag != "" && program.mentions("hydra.main(") {
			problems.Add(problem.Warnf(problem.SweepValues,
				"Hydra will refuse a trial's values, since %s stands between them and the command's own overrides", flag).
				WithFix("write %s before the first name=value", flag))
		}
	}
	return problems
}

var override = text.Pattern(`^[+~]*\w[\w./@]*=`)

// flagAfterOverride returns the first flag that follows an override of the call's and precedes a trial's, or "".
func (c call) flagAfterOverride() string {
	script := slices.IndexFunc(c.words, func(w word) bool { return isProgramFile(w.text) })
	hasOverride := false
	for _, w := range c.words[script+1:] {
		if w.isScriptArguments() {
			break
		}
		if hasOverride && strings.HasPrefix(w.text, "-") {
			return w.text
		}
		hasOverride = hasOverride || override().MatchString(w.text)
	}
	return ""
}

// An option is a flag as a script declares it, with argparse, optparse, click or R's optparse.
type option struct {
	// flags are its spellings, and dest the variable that it sets, if it names one.
	flags []string
	dest  string
	// declaration is the arguments of the call that declares it.
	declaration string
	isArgparse  bool
}

var (
	// leadingFlags matches the quoted flags with which a declaration starts, and quotedFlag each of them.
	leadingFlags = text.Pattern(`^\s*(c\()?(\s*["']-[^"']*["']\s*,?)+`)
	quotedFlag   = text.Pattern(`["'](-[^"']*)["']`)
	destination  = text.Pattern(`\bdest\s*=\s*["'](\w+)["']`)

	turnsOn     = text.Pattern(`\baction\s*=\s*["']store_true["']|\bis_flag\s*=\s*True`)
	turnsOff    = text.Pattern(`\baction\s*=\s*["']store_false["']`)
	hasNegative = text.Pattern(`\baction\s*=\s*[\w.]*BooleanOptionalAction`)
	callsBool   = text.Pattern(`\btype\s*=\s*bool\b`)
	underscore  = strings.NewReplacer("-", "_")
)

func (p program) options() (all []option) {
	for _, function := range []string{"add_argument", "add_option", "make_option", "click.option"} {
		for _, declaration := range p.argumentsOf(function) {
			o := parseOption(declaration)
			o.isArgparse = function == "add_argument"
			if o.flags != nil {
				all = append(all, o)
			}
		}
	}
	return all
}

func parseOption(declaration string) option {
	o := option{declaration: declaration}
	for _, match := range quotedFlag().FindAllStringSubmatch(leadingFlags().FindString(declaration), -1) {
		o.flags = append(o.flags, match[1])
	}
	if match := destination().FindStringSubmatch(declaration); match != nil {
		o.dest = match[1]
	}
	return o
}

// spelling returns the option's flag that has a parameter's name, with hyphens or underscores, or "".
func (o option) spelling(name string) string {
	if slices.Contains(o.flags, "--"+name) {
		return "--" + name
	}
	for _, flag := range o.flags {
		on, _, _ := strings.Cut(flag, "/") // With click, one word can hold both: --augment/--no-augment.
		if strings.HasPrefix(on, "--") && underscore.Replace(on[2:]) == underscore.Replace(name) {
			return flag
		}
	}
	return ""
}

// fitToOptions gives a parameter the script's own spelling of its flag, and the words for a flag that takes no value.
func fitToOptions(param *plan.Param, options []option) {
	var words plan.Switch
	for _, o := range options {
		flag := o.spelling(param.Name)
		on, off, isPair := strings.Cut(flag, "/")
		setsIt := o.dest == underscore.Replace(param.Name)
		switch {
		case setsIt && turnsOff().MatchString(o.declaration) && flag == "": // As --no-augment does for augment.
			words.Off = o.flags[len(o.flags)-1]
		case setsIt && turnsOn().MatchString(o.declaration) && flag == "":
			words.On = o.flags[len(o.flags)-1]
		case flag == "":
		case isPair:
			words = plan.Switch{On: strings.TrimSpace(on), Off: strings.TrimSpace(off)}
		case turnsOff().MatchString(o.declaration) && (o.dest == "" || setsIt): // The value is that of the variable.
			words.Off = flag
		case turnsOn().MatchString(o.declaration), turnsOff().MatchString(o.declaration):
			words.On = flag
		case hasNegative().MatchString(o.declaration):
			words = plan.Switch{On: flag, Off: "--no-" + flag[2:]}
		case o.isArgparse && callsBool().MatchString(o.declaration): // To Python's bool, "false" is true.
			words = plan.Switch{On: flag + "=true", Off: flag + "="}
		case words == plan.Switch{}: // The nearest declaration takes a value.
			if flag != "--"+param.Name {
				param.Flag = flag
			}
			return
		}
	}
	if words != (plan.Switch{}) {
		param.Switch = &words
	}
}
