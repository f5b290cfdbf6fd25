package slurm

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
)

// These are Slurm's own defaults, for a site that hides its settings.
const (
	defaultMaxArraySize = 1001
	defaultKillWait     = 30 // seconds
)

// taskSuffix gives each task of an array a log of its own.
const taskSuffix = ".%a"

// A batchJob is a plan as Slurm is to be asked for it.
type batchJob struct {
	plan       *plan.Plan
	components []component
	// options holds each component's.
	options [][]option
	request backend.Request
}

func (b batchJob) asksForGPUs() bool {
	return slices.ContainsFunc(b.components, func(comp component) bool { return comp.shape.GPUs > 0 })
}

// buildJob lays a plan out on the cluster, and writes its batch script. root is the folder of the store.
func (c cluster) buildJob(root string, p *plan.Plan, k run.Key) (batchJob, problem.List) {
	components, problems := c.layOut(p)
	problems.Add(checkGivenOptions(p, components)...)
	batch := batchJob{plan: p, components: components}
	given := c.shaperFor(p).otherOptions()
	for _, comp := range components {
		batch.options = append(batch.options, given.applyTo(c.optionsFor(p, comp, given)))
	}
	if p.Sweep != nil && len(batch.components) > 1 {
		problems.Add(invalid("a sweep is a job array, which cannot have nodes of different shapes").
			WithFix("set `layout: packed`, or give the roles the same resources"))
	}

	leader := []string{
		path.Join(root, run.RunnerDir, p.Runner), process.RunnerVerb, "lead",
		"--root", root,
		"--run", k.Run,
		"--placement", formatPlacement(batch.components),
		"--eviction-grace", c.evictionGrace().String(),
	}
	batch.request = backend.Request{Key: k, Text: batchScript(batch.options, leader)}
	for _, role := range p.Roles {
		batch.request.Withheld = append(batch.request.Withheld, role.Secrets...)
	}
	return batch, problems
}

// evictionGrace returns the job's share of the time between Slurm's TERM and its KILL. Saving gets the rest.
func (c cluster) evictionGrace() time.Duration {
	seconds := cmp.Or(c.config.number("KillWait"), defaultKillWait)
	return time.Duration(seconds) * time.Second * 3 / 5
}

// optionsFor returns the fewest options that will do for a component, since sites reject all sorts.
// given are those that the target and the job will add.
func (c cluster) optionsFor(p *plan.Plan, comp component, given givenOptions) []option {
	target := optionsOf(p.Target)
	options := slices.Concat(c.jobOptions(p), placeOptions(comp.shape))
	options = append(options, thoseSet(option{"account", target.Account}, option{"qos", target.QOS})...)
	if p.Time > 0 {
		options = append(options, option{"time", formatTime(p.Time)})
	}

	machines := strconv.Itoa(len(comp.machines))
	if len(comp.machines) > 1 || !given.maySpanNodes() {
		options = append(options, option{"nodes", machines})
	}
	if target.TaskRequest == perNode && !hasOption(given.applyTo(nil), "ntasks") {
		options = append(options, option{"ntasks", cmp.Or(given.leastNodes(), machines)})
	}

	options = append(options, sizeOptions(comp.shape)...)
	if comp.shape.GPUs > 0 {
		options = append(options, gpuOption(comp.shape, target.GPURequest))
	}
	return options
}

// maySpanNodes reports whether the options leave it to Slurm to work out a number of nodes, which may be above one.
func (g givenOptions) maySpanNodes() bool {
	namesSeveral := strings.ContainsAny(g.value("nodelist"), ",[/") || g.value("nodefile") != ""
	return namesSeveral || atoi(g.value("ntasks")) > 1 || g.value("gpus") != ""
}

// leastNodes returns the first number of a --nodes such as 2-4, or "".
func (g givenOptions) leastNodes() string {
	least, _, _ := strings.Cut(g.value("nodes"), "-")
	return least
}

// thoseSet returns the options that have a value.
func thoseSet(options ...option) []option {
	return slices.DeleteFunc(options, func(o option) bool { return o.value == "" })
}

// placeOptions returns the options that say which of the cluster's nodes will do.
func placeOptions(r plan.Resources) []option {
	return thoseSet(
		option{"partition", r.Partition},
		option{"constraint", r.Constraint},
		option{"exclude", r.Exclude},
		option{"reservation", r.Reservation},
	)
}

// sizeOptions returns the options for a node's CPUs and memory.
func sizeOptions(r plan.Resources) []option {
	var options []option
	if r.CPUs > 0 {
		options = append(options, option{"cpus-per-task", strconv.Itoa(r.CPUs)})
	}
	if r.Memory > 0 {
		megabytes := (r.Memory + units.MB - 1) / units.MB
		options = append(options, option{"mem", fmt.Sprintf("%dM", megabytes)})
	}
	return options
}

// gpuOption returns the option for a node's GPUs. form is the target's gpu_request.
func gpuOption(shape plan.Resources, form string) option {
	gpus := strconv.Itoa(shape.GPUs)
	if shape.GPUType != "" {
		gpus = shape.GPUType + ":" + gpus
	}
	if form == perNode {
		return option{"gpus-per-node", gpus}
	}
	return option{"gres", "gpu:" + gpus}
}

// jobOptions returns the options that do not depend on the machines: the name, the log, requeueing and the array.
func (c cluster) jobOptions(p *plan.Plan) []option {
	// The log's name is relative to the folder that sbatch runs in, so no path needs quoting here.
	log := run.RunnerLogName
	requeue := "no-requeue"
	if p.MayRepeat() {
		requeue = "requeue"
	}

	var array string
	if p.Sweep != nil {
		maxTasks := cmp.Or(c.config.number("MaxArraySize"), defaultMaxArraySize)
		tasks := min(p.Sweep.Trials, maxTasks)
		array = fmt.Sprintf("0-%d%%%d", tasks-1, min(tasks, p.Workers()))
		log += taskSuffix
		if tasks < p.Sweep.Trials { // Each task requeues itself for its next trial.
			requeue = "requeue"
		}
	}

	options := []option{{"job-name", jobName(p)}, {"output", log}, {"open-mode", "append"}, {name: requeue}}
	if array != "" {
		options = append(options, option{"array", array})
	}
	// Without ARRAY_TASKS among the types, an array gets one mail in all.
	if p.Notify.Mail != "" {
		options = append(options, option{"mail-user", p.Notify.Mail}, option{"mail-type", "END,FAIL"})
	}
	return options
}

// batchScript returns a script that execs argv, so that Slurm's signals reach it and its exit code is the job's.
// It has a list of options for each component.
func batchScript(components [][]option, argv []string) text.Raw {
	var script strings.Builder
	script.WriteString("#!/bin/sh\n")
	for i, options := range components {
		if i > 0 {
			script.WriteString("#SBATCH hetjob\n")
		}
		for _, o := range options {
			fmt.Fprintf(&script, "#SBATCH %s\n", o)
		}
	}
	fmt.Fprintf(&script, "exec %s\n", text.Quote(argv...))
	return text.Raw(script.String())
}
