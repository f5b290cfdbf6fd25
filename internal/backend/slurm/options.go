package slurm

import (
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
)

// An option is an sbatch option. A switch has no value.
type option struct{ name, value string }

var (
	longOptionForm  = text.Pattern(`^--([a-z][a-z0-9-]*)(?:(=| +)(.*))?$`)
	shortOptionForm = text.Pattern(`^-([A-Za-z]) *(.*)$`)
	// plainValue matches a value that needs no quotes.
	plainValue = text.Pattern(`^[\w@%+=:,./|&*\[\]-]+$`)
)

// longNames has the long forms of the short options that sortie must recognise.
var longNames = map[string]string{
	"A": "account",
	"a": "array",
	"C": "constraint",
	"c": "cpus-per-task",
	"D": "chdir",
	"e": "error",
	"F": "nodefile",
	"G": "gpus",
	"J": "job-name",
	"M": "clusters",
	"N": "nodes",
	"n": "ntasks",
	"o": "output",
	"p": "partition",
	"q": "qos",
	"t": "time",
	"W": "wait",
	"w": "nodelist",
	"x": "exclude",
}

// topics groups the options that say the same thing in different ways.
var topics = map[string]string{
	"mem-per-cpu":   "mem",
	"mem-per-gpu":   "mem",
	"gpus-per-node": "gpus",
	"cpus-per-gpu":  "cpus-per-task",
	"no-requeue":    "requeue",
}

// topic returns what an option decides. For most, that is their name.
func (o option) topic() string {
	if o.name == "gres" && len(parseGres(o.value)) > 0 {
		return "gpus"
	}
	if topic, ok := topics[o.name]; ok {
		return topic
	}
	return o.name
}

// forbiddenOptions would change what is submitted, or keep sbatch from returning.
var forbiddenOptions = []string{"array", "test-only", "wait", "wrap"}

// A givenOption is an item of sbatch_options.
type givenOption struct {
	option
	// isRemoval is set for a name with an equals sign and an empty value.
	isRemoval bool
	// source is fromTarget or fromJob.
	source string
}

// givenOptions are the sbatch_options of a target or of a job.
type givenOptions []givenOption

// These name the two sources of options in messages.
const (
	fromTarget = "the target's sbatch_options"
	fromJob    = "the job's sbatch_options"
)

// parseOptions reads the items of a source, and leaves out those that are faulty.
func parseOptions(source string, items []string) (givenOptions, problem.List) {
	var options givenOptions
	var problems problem.List
	for _, item := range items {
		given, ok := parseGivenOption(item)
		switch {
		case !ok:
			problems.Add(invalid("%s has %q, which is not an option", source, item).
				WithFix("write one option in each item, such as --constraint=v100"))
		case slices.Contains(forbiddenOptions, given.name):
			problems.Add(invalid("%s has --%s, which a sortie run cannot use", source, given.name).WithFix("remove it"))
		default:
			given.source = source
			options = append(options, given)
		}
	}
	return options, problems
}

// optionsGivenTo returns the options of a plan's target and of its job. It passes over faults, which buildJob reports.
func optionsGivenTo(p *plan.Plan) (ofTarget, ofJob givenOptions) {
	ofTarget, _ = parseOptions(fromTarget, optionsOf(p.Target).SbatchOptions)
	ofJob, _ = parseOptions(fromJob, p.SbatchOptions)
	return ofTarget, ofJob
}

func parseGivenOption(raw string) (givenOption, bool) {
	raw = strings.TrimSpace(raw)
	if match := longOptionForm().FindStringSubmatch(raw); match != nil {
		o := option{name: match[1], value: unquote(match[3])}
		return givenOption{option: o, isRemoval: match[2] == "=" && o.value == ""}, true
	}

	match := shortOptionForm().FindStringSubmatch(raw)
	if match == nil {
		return givenOption{}, false
	}
	o := option{name: match[1], value: unquote(match[2])}
	if long, ok := longNames[o.name]; ok {
		o.name = long
	}
	return givenOption{option: o}, true
}

func unquote(s string) string {
	if len(s) < 2 {
		return s
	}
	quote := s[0]
	if (quote == '"' || quote == '\'') && s[len(s)-1] == quote {
		return s[1 : len(s)-1]
	}
	return s
}

// applyTo adds each option to a list, in place of those that it displaces. A removal adds nothing.
func (g givenOptions) applyTo(own []option) []option {
	var all givenOptions
	for _, o := range own {
		all = append(all, givenOption{option: o})
	}
	for _, given := range g {
		// One --gres has to hold both the job's GPUs and anything else, such as a local disk.
		gpuGres := slices.IndexFunc(all, func(o givenOption) bool { return o.name == "gres" && o.topic() == "gpus" })
		if gpuGres >= 0 && given.topic() == "gres" && !given.isRemoval {
			all[gpuGres].value += "," + given.value
			continue
		}

		all = slices.DeleteFunc(all, given.displaces)
		if !given.isRemoval {
			all = append(all, given)
		}
	}

	var options []option
	for _, given := range all {
		options = append(options, given.option)
	}
	return options
}

// displaces reports whether an option takes the place of an earlier one.
// Whether two of one source can stand together, as --gpus and --gpus-per-node can, is for sbatch to say.
func (o givenOption) displaces(earlier givenOption) bool {
	return o.name == earlier.name || o.topic() == earlier.topic() && o.source != earlier.source
}

// value returns that of the last option with a name, or "".
func (g givenOptions) value(name string) string { return valueOf(g.applyTo(nil), name) }

// valueOf returns the value of the option with a name, or "".
func valueOf(options []option, name string) string {
	for _, o := range options {
		if o.name == name {
			return o.value
		}
	}
	return ""
}

// hasOption reports whether the name of any option starts with one of the prefixes.
func hasOption(options []option, prefixes ...string) bool {
	for _, o := range options {
		for _, prefix := range prefixes {
			if strings.HasPrefix(o.name, prefix) {
				return true
			}
		}
	}
	return false
}

// String returns the option as an #SBATCH line takes it.
func (o option) String() string {
	flag := "--" + o.name
	separator := "="
	if len(o.name) == 1 {
		flag = "-" + o.name
		separator = " "
	}

	switch {
	case o.value == "":
		return flag
	case plainValue().MatchString(o.value):
		return flag + separator + o.value
	}
	escapes := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", " ", "\r", " ")
	return flag + separator + `"` + escapes.Replace(o.value) + `"`
}
