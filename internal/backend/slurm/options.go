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
	"c": "cpus-per-task",
	"G": "gpus",
	"J": "job-name",
	"M": "clusters",
	"N": "nodes",
	"o": "output",
	"p": "partition",
	"q": "qos",
	"t": "time",
	"W": "wait",
}

// replaces maps a target's option to the one of sortie's that it cannot stand beside.
var replaces = map[string]string{
	"mem-per-cpu":   "mem",
	"mem-per-gpu":   "mem",
	"gpus":          "gres",
	"gpus-per-node": "gres",
	"cpus-per-gpu":  "cpus-per-task",
	"requeue":       "no-requeue",
	"no-requeue":    "requeue",
}

// forbiddenOptions would change what is submitted, or keep sbatch from returning.
var forbiddenOptions = []string{"array", "wait", "wrap"}

// A givenOption is an item of a target's sbatch_options.
type givenOption struct {
	option
	// isRemoval is set for a name with an equals sign and an empty value.
	isRemoval bool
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

// applyTargetOptions lets a target add an option, replace one, or drop one by giving it an empty value.
func applyTargetOptions(options []option, items []string) ([]option, problem.List) {
	var problems problem.List
	for _, item := range items {
		given, ok := parseGivenOption(item)
		if !ok {
			problems.Add(invalid("the target's sbatch_options has %q, which is not an option", item).
				WithFix("write one option in each item, such as --constraint=v100"))
			continue
		}
		if slices.Contains(forbiddenOptions, given.name) {
			problems.Add(invalid("the target's sbatch_options has --%s, which a sortie run cannot use", given.name).
				WithFix("remove it"))
			continue
		}

		options = slices.DeleteFunc(options, func(o option) bool {
			return o.name == given.name || o.name == replaces[given.name]
		})
		if !given.isRemoval {
			options = append(options, given.option)
		}
	}
	return options, problems
}

// addedOptions returns the options that a target adds. It passes over faulty ones, which a check reports.
func addedOptions(t plan.Target) []option {
	options, _ := applyTargetOptions(nil, optionsOf(t).SbatchOptions)
	return options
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
