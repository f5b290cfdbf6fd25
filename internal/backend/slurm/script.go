package slurm

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
)

// An option is an sbatch option. A switch has no value.
type option struct{ name, value string }

var (
	optionForm = text.Pattern(`^(?:--([a-z][a-z0-9-]*)(?:(=| +)(.*))?|-([A-Za-z]) *(.*))$`)
	plainValue = text.Pattern(`^[\w@%+=:,./|&*\[\]-]+$`)

	longNames = map[string]string{
		"A": "account", "a": "array", "c": "cpus-per-task", "G": "gpus", "J": "job-name", "M": "clusters",
		"N": "nodes", "o": "output", "p": "partition", "q": "qos", "t": "time", "W": "wait",
	}
	// replaces maps a target's option to the one of sortie's that it cannot stand beside.
	replaces = map[string]string{
		"mem-per-cpu": "mem", "mem-per-gpu": "mem", "gpus": "gres", "gpus-per-node": "gres",
		"cpus-per-gpu": "cpus-per-task", "requeue": "no-requeue", "no-requeue": "requeue",
	}
)

// applyTargetOptions lets a target add an option, replace one, or drop one by
// giving it an empty value.
func applyTargetOptions(options []option, given []string) ([]option, problem.List) {
	var problems problem.List
	for _, raw := range given {
		m := optionForm().FindStringSubmatch(strings.TrimSpace(raw))
		if m == nil {
			problems.Add(problem.Errorf(invalidRequest, "the target's sbatch_options has %q, which is not an option", raw).
				WithFix("write one option in each item, such as --constraint=v100"))
			continue
		}
		o := option{cmp.Or(m[1], longNames[m[4]], m[4]), unquote(m[3] + m[5])}
		if slices.Contains([]string{"array", "wait", "wrap"}, o.name) {
			problems.Add(problem.Errorf(invalidRequest, "the target's sbatch_options has --%s, which a sortie run cannot use", o.name).WithFix("remove it"))
			continue
		}
		options = slices.DeleteFunc(options, func(own option) bool { return own.name == o.name || own.name == replaces[o.name] })
		if m[2] != "=" || o.value != "" {
			options = append(options, o)
		}
	}
	return options, problems
}

func unquote(s string) string {
	if len(s) >= 2 && (s[0] == '"' || s[0] == '\'') && s[len(s)-1] == s[0] {
		return s[1 : len(s)-1]
	}
	return s
}

// String returns the option as an #SBATCH line takes it.
func (o option) String() string {
	flag, separator := "--"+o.name, "="
	if len(o.name) == 1 {
		flag, separator = "-"+o.name, " "
	}
	switch {
	case o.value == "":
		return flag
	case plainValue().MatchString(o.value):
		return flag + separator + o.value
	}
	return flag + separator + `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", " ", "\r", " ").Replace(o.value) + `"`
}

// limitOf rounds up to Slurm's whole minutes.
func limitOf(d time.Duration) time.Duration { return (d + time.Minute - 1).Truncate(time.Minute) }

func formatTime(d time.Duration) string {
	minutes := int(d / time.Minute)
	clock := fmt.Sprintf("%02d:%02d:00", minutes/60%24, minutes%60)
	if days := minutes / 60 / 24; days > 0 {
		return fmt.Sprintf("%d-%s", days, clock)
	}
	return clock
}

// optionsFor gives the fewest options that will do, since sites reject all sorts.
func optionsFor(p *plan.Plan, c component) []option {
	// The log's name is relative to the folder that sbatch runs in, so no path needs quoting here.
	options := []option{{"job-name", p.ID}, {"output", run.RunnerLogName}, {"open-mode", "append"}, {"no-requeue", ""}}
	if p.MayRepeat() {
		options[3].name = "requeue"
	}
	add := func(wanted bool, name, value string) {
		if wanted {
			options = append(options, option{name, value})
		}
	}
	if p.Sweep != nil {
		// If there are fewer tasks than trials, each requeues itself for the next.
		tasks := min(p.Sweep.Trials, cmp.Or(c.mostTasks, 1001))
		if options[1].value += ".%a"; tasks < p.Sweep.Trials {
			options[3].name = "requeue"
		}
		add(true, "array", fmt.Sprintf("0-%d%%%d", tasks-1, min(tasks, p.Workers())))
	}
	add(c.shape.Partition != "", "partition", c.shape.Partition)
	add(optionsOf(p.Target).Account != "", "account", optionsOf(p.Target).Account)
	add(optionsOf(p.Target).QOS != "", "qos", optionsOf(p.Target).QOS)
	add(p.Time > 0, "time", formatTime(limitOf(p.Time)))
	add(len(c.machines) > 1, "nodes", strconv.Itoa(len(c.machines)))
	add(c.shape.CPUs > 0, "cpus-per-task", strconv.Itoa(c.shape.CPUs))
	add(c.shape.Memory > 0, "mem", fmt.Sprintf("%dM", (c.shape.Memory+units.MB-1)/units.MB))
	add(c.shape.GPUs > 0, "gres", strings.Replace(fmt.Sprintf("gpu:%s:%d", c.shape.GPUType, c.shape.GPUs), "::", ":", 1))
	return options
}

// directives returns each component's #SBATCH lines.
func directives(p *plan.Plan, components []component) (blocks []string, problems problem.List) {
	for _, c := range components {
		options, found := applyTargetOptions(optionsFor(p, c), optionsOf(p.Target).SbatchOptions)
		problems.Add(found...)
		var b strings.Builder
		for _, o := range options {
			fmt.Fprintf(&b, "#SBATCH %s\n", o)
		}
		blocks = append(blocks, b.String())
	}
	return blocks, problems
}

// batchScript execs the runner, so that Slurm's signals reach it and its exit code is the job's.
func batchScript(blocks []string, argv []string) string {
	return "#!/bin/sh\n" + strings.Join(blocks, "#SBATCH hetjob\n") + "exec " + text.Quote(argv...) + "\n"
}

func leaderCommand(root string, p *plan.Plan, k run.Key, c cluster, components []component) []string {
	// Between Slurm's TERM and its KILL, the job gets the larger part and saving gets the rest.
	grace := time.Duration(cmp.Or(c.config.number("KillWait"), 30)) * time.Second * 3 / 5
	return []string{
		path.Join(root, run.RunnerDir, p.Runner), process.RunnerVerb, "lead", "--root", root, "--run", k.Run,
		"--placement", placement(components), "--eviction-grace", grace.String(),
	}
}

var directiveName = text.Pattern(`(?m)^#SBATCH --([a-z-]+)`)

// overriders lists the SBATCH_* variables that would beat the script's own lines.
func overriders(script string) []string {
	irregular := map[string][]string{
		"time": {"TIMELIMIT"}, "mem": {"MEM_PER_*"}, "gres": {"GRES", "GPUS*"},
		"requeue": {"NO_REQUEUE"}, "no-requeue": {"REQUEUE"},
	}
	names := []string{"SBATCH_ARRAY_INX", "SBATCH_WAIT", "SBATCH_EXPORT", "SBATCH_ERROR"}
	for _, m := range directiveName().FindAllStringSubmatch(script, -1) {
		for _, name := range append(irregular[m[1]], strings.ToUpper(strings.ReplaceAll(m[1], "-", "_"))) {
			names = append(names, "SBATCH_"+name)
		}
	}
	return names
}
