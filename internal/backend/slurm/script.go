package slurm

import (
	"cmp"
	"fmt"
	"path"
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
	// directives holds each component's #SBATCH lines.
	directives []string
	request    backend.Request
}

// buildJob lays a plan out on the cluster, and writes its batch script. root is the folder of the store.
func (c cluster) buildJob(root string, p *plan.Plan, k run.Key) (batchJob, problem.List) {
	var problems problem.List
	batch := batchJob{plan: p, components: c.layOut(p)}
	for _, comp := range batch.components {
		options, faults := applyTargetOptions(c.optionsFor(p, comp), optionsOf(p.Target).SbatchOptions)
		problems.Add(faults...)
		batch.directives = append(batch.directives, formatDirectives(options))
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
	batch.request = backend.Request{Key: k, Text: batchScript(batch.directives, leader)}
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
func (c cluster) optionsFor(p *plan.Plan, comp component) []option {
	options := c.jobOptions(p)
	target := optionsOf(p.Target)
	shape := comp.shape

	if shape.Partition != "" {
		options = append(options, option{"partition", shape.Partition})
	}
	if target.Account != "" {
		options = append(options, option{"account", target.Account})
	}
	if target.QOS != "" {
		options = append(options, option{"qos", target.QOS})
	}
	if p.Time > 0 {
		options = append(options, option{"time", formatTime(p.Time)})
	}
	if len(comp.machines) > 1 {
		options = append(options, option{"nodes", strconv.Itoa(len(comp.machines))})
	}
	if shape.CPUs > 0 {
		options = append(options, option{"cpus-per-task", strconv.Itoa(shape.CPUs)})
	}
	if shape.Memory > 0 {
		megabytes := (shape.Memory + units.MB - 1) / units.MB
		options = append(options, option{"mem", fmt.Sprintf("%dM", megabytes)})
	}
	if shape.GPUs > 0 {
		options = append(options, option{"gres", formatGres(shape)})
	}
	return options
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

	options := []option{{"job-name", p.ID}, {"output", log}, {"open-mode", "append"}, {name: requeue}}
	if array != "" {
		options = append(options, option{"array", array})
	}
	return options
}

func formatGres(shape plan.Resources) string {
	if shape.GPUType == "" {
		return fmt.Sprintf("gpu:%d", shape.GPUs)
	}
	return fmt.Sprintf("gpu:%s:%d", shape.GPUType, shape.GPUs)
}

func formatDirectives(options []option) string {
	var lines strings.Builder
	for _, o := range options {
		fmt.Fprintf(&lines, "#SBATCH %s\n", o)
	}
	return lines.String()
}

// batchScript returns a script that execs argv, so that Slurm's signals reach it and its exit code is the job's.
func batchScript(directives, argv []string) text.Raw {
	header := "#!/bin/sh\n" + strings.Join(directives, "#SBATCH hetjob\n")
	return text.Raw(header + "exec " + text.Quote(argv...) + "\n")
}
