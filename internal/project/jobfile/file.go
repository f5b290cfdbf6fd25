// Package jobfile turns a job file and the flags over it into a plan.
package jobfile

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/lib/yamlfile"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/runner/rendezvous"
)

// defaultRole names the one role of a job that has no `roles`.
const defaultRole = "main"

const defaultRestarts = 5

// A draft is a role as the file gives it.
type draft struct {
	plan.Role
	// nullEnvs says where each variable that must come from --env was left null.
	nullEnvs map[string]string
	// base is the job file's folder.
	base        string
	time        time.Duration
	restart     bool
	maxRestarts int
}

// reader fills a Job from a file.
type reader struct {
	job     *Job
	base    string
	workdir *string
}

// topHints say what to write in place of keys that are often tried.
var topHints = map[string]string{
	"cpus":         "put it under `resources:`",
	"memory":       "put it under `resources:`",
	"time":         "put it under `resources:`",
	"accelerators": "put it under `resources:`",
	"partition":    "put it under `resources:`",
	"constraint":   "put it under `resources:`",
	"exclude":      "put it under `resources:`",
	"reservation":  "put it under `resources:`",
	"gpus":         "write `resources: {accelerators: 1}`",
	"modules":      "put it under `environment:`",
	"command":      `did you mean "run"?`,
	"script":       `did you mean "run"?`,
	"env":          `did you mean "envs"?`,
	"nodes":        `did you mean "num_nodes"?`,
}

// read fills in what holds for the whole run, and returns the roles, with the primary first.
func (r *reader) read(root yamlfile.Node) []draft {
	p := r.job.Plan
	var roles *yamlfile.Node
	wholeRun := yamlfile.Fields{
		"name":      func(n yamlfile.Node) { p.Name = yamlfile.As(n, parseName) },
		"workdir":   func(n yamlfile.Node) { r.workdir = new(n.Text()) },
		"resume":    func(n yamlfile.Node) { p.Resume = readResume(n) },
		"retries":   func(n yamlfile.Node) { p.Retries = yamlfile.As(n, wholeNumber(0, 1000)) },
		"layout":    func(n yamlfile.Node) { p.Packed = n.OneOf("auto", "packed") == "packed" },
		"workspace": func(n yamlfile.Node) { p.Workspace = n.OneOf(plan.Shared, plan.PerNode) },
		"notify":    func(n yamlfile.Node) { p.Notify = yamlfile.As(n, ParseNotify) },
		"limits":    r.readLimits,
		"sweep":     func(n yamlfile.Node) { p.Sweep = readSweep(n) },
		"metrics":   func(n yamlfile.Node) { p.MetricPatterns = readMetrics(n) },
		"roles":     func(n yamlfile.Node) { roles = &n },

		"sbatch_options": func(n yamlfile.Node) { p.SbatchOptions = n.Texts() },
	}

	top := draft{
		Role:        plan.Role{Name: defaultRole, Nodes: 1, ProcsPerNode: 1},
		nullEnvs:    map[string]string{},
		base:        r.base,
		maxRestarts: defaultRestarts,
	}
	fields := top.fields()
	maps.Copy(fields, wholeRun)
	root.Read(fields, topHints)
	if roles == nil {
		return []draft{top}
	}

	hints := maps.Clone(topHints)
	for key := range wholeRun {
		hints[key] = "it applies to the whole run; move it to the top of the file"
	}
	return readRoles(*roles, top, hints)
}

// readRoles reads the value of `roles`. Each role starts from what the top of the file says.
func readRoles(roles yamlfile.Node, top draft, hints map[string]string) []draft {
	var drafts []draft
	for name, n := range roles.Pairs() {
		checkProcessName(n, name)
		d := top
		d.Name = name
		d.Services = nil
		d.nullEnvs = maps.Clone(top.nullEnvs)

		fields := d.fields()
		fields["primary"] = func(n yamlfile.Node) { d.Primary = n.Bool() }
		n.Read(fields, hints)
		drafts = append(drafts, d)
	}
	if drafts == nil {
		roles.Fail("there are no roles", "name at least one, or remove this key")
		return []draft{top}
	}

	// The primary's first node is node 0, and hosts the services at the top of the file.
	if i := slices.IndexFunc(drafts, func(d draft) bool { return d.Primary }); i > 0 {
		drafts = slices.Concat(drafts[i:i+1], drafts[:i], drafts[i+1:])
	}
	drafts[0].Services = slices.Concat(top.Services, drafts[0].Services)
	return drafts
}

// fields are the keys that a role has, and that the top of the file gives defaults for.
func (d *draft) fields() yamlfile.Fields {
	return yamlfile.Fields{
		"run":            func(n yamlfile.Node) { d.Command = readCommand(n) },
		"setup":          func(n yamlfile.Node) { d.Setup.Steps = text.Convert[text.Raw](n.Texts()) },
		"envs":           func(n yamlfile.Node) { d.Setup.Envs = ReadEnvs(n, d.Setup.Envs, d.nullEnvs) },
		"resources":      d.readResources,
		"num_nodes":      func(n yamlfile.Node) { d.Nodes = yamlfile.As(n, parseNodes) },
		"procs_per_node": d.readProcs,
		"task_type":      func(n yamlfile.Node) { d.TaskType = n.OneOf(rendezvous.TaskTypes...) },
		"on_failure":     func(n yamlfile.Node) { d.restart = n.OneOf("fail", "restart") == "restart" },
		"max_restarts":   func(n yamlfile.Node) { d.maxRestarts = yamlfile.As(n, wholeNumber(1, 100_000)) },
		"services":       d.readServices,
		"framework":      func(n yamlfile.Node) { d.Framework = n.OneOf(frameworks...) },
		"environment":    d.readEnvironment,
		"image":          d.readImage,
		"mounts":         d.readMounts,
		"inputs":         d.readInputs,
		"download":       func(n yamlfile.Node) { d.Download = text.Convert[text.Raw](n.Texts()) },
		"secrets":        d.readSecrets,
		"display":        d.readDisplay,
	}
}

func (d *draft) readProcs(n yamlfile.Node) {
	d.ProcsPerNode = yamlfile.As(n, parseProcs)
	d.Launch = plan.LaunchGiven
}

func (d *draft) readDisplay(n yamlfile.Node) {
	d.Display = n.OneOf(plan.VirtualDisplay, plan.EGLDisplay, "none")
	if d.Display == "none" {
		d.Display = ""
	}
}

func readCommand(n yamlfile.Node) plan.Command {
	if !n.IsList() {
		if script := n.Text(); strings.TrimSpace(script) != "" {
			return plan.Command{Script: text.Raw(script)}
		}
		return plan.Command{}
	}

	words := n.Texts()
	if len(words) > 1 && looksLikeCommandLine(words[0]) {
		n.Fail("a list is the words of one command, and its first word holds a space",
			"for several commands write a script: `run: |` and then a line for each")
	}
	return CommandOf(words)
}

// looksLikeCommandLine reports whether a word has a space, and is not a path that happens to have one.
func looksLikeCommandLine(word string) bool {
	parts := strings.Fields(word)
	isPath := len(parts) > 0 && strings.Contains(parts[0], "/")
	return strings.Contains(word, " ") && !isPath
}

// ReadEnvs returns envs with a mapping's variables on top. Those left null go
// into nulls; if that is nil, a null is a fault.
func ReadEnvs(n yamlfile.Node, envs []plan.Env, nulls map[string]string) []plan.Env {
	for name, value := range n.Pairs() {
		value.Report(checkEnvName(name))
		delete(nulls, name)
		switch {
		case value.IsNull() && nulls == nil:
			value.Fail("this has no value", `give it one, or "" for an empty one`)
		case value.IsNull():
			nulls[name] = value.Where()
		}
		envs = setEnv(envs, plan.Env{Name: name, Value: text.Raw(value.Text())})
	}
	return envs
}

// ReadModules reads a list of modules, or a line of them as `module load` takes it.
func ReadModules(n yamlfile.Node) []string {
	return strings.FieldsFunc(strings.Join(n.Texts(), " "), func(r rune) bool { return r == ',' || r <= ' ' })
}

func (d *draft) readResources(n yamlfile.Node) {
	r := &d.Resources
	n.Read(yamlfile.Fields{
		"cpus":            func(n yamlfile.Node) { r.CPUs = yamlfile.As(n, parseCPUs) },
		"memory":          func(n yamlfile.Node) { r.Memory = yamlfile.As(n, units.ParseSize) },
		"time":            func(n yamlfile.Node) { d.time = yamlfile.As(n, parseLimit) },
		"partition":       func(n yamlfile.Node) { r.Partition = yamlfile.As(n, yamlfile.ParseWord) },
		"constraint":      func(n yamlfile.Node) { r.Constraint = yamlfile.As(n, yamlfile.ParseWord) },
		"exclude":         func(n yamlfile.Node) { r.Exclude = readNodeList(n) },
		"reservation":     func(n yamlfile.Node) { r.Reservation = yamlfile.As(n, yamlfile.ParseWord) },
		"use_spot":        func(n yamlfile.Node) { r.Spot = n.Bool() },
		"instance_type":   func(n yamlfile.Node) { r.InstanceType = strings.ToLower(yamlfile.As(n, yamlfile.ParseWord)) },
		"disk_size":       func(n yamlfile.Node) { r.Disk = yamlfile.As(n, parseDisk) },
		"boot_image":      func(n yamlfile.Node) { r.BootImage = yamlfile.As(n, yamlfile.ParseWord) },
		"runtime_version": func(n yamlfile.Node) { r.Runtime = yamlfile.As(n, yamlfile.ParseWord) },
		"tpu_hosts":       func(n yamlfile.Node) { r.TPUHosts = yamlfile.As(n, wholeNumber(1, 4096)) },
		"accelerators":    d.readAccelerators,
	}, map[string]string{
		"gpus":           `did you mean "accelerators"?`,
		"gpu":            `did you mean "accelerators"?`,
		"sbatch_options": "it applies to the whole run; move it to the top of the file",
	})
}

// readAccelerators reads A100:4, or {A100: 4} as SkyPilot also takes it.
func (d *draft) readAccelerators(n yamlfile.Node) {
	if !n.IsMapping() {
		yamlfile.As(n, parseAccelerators).applyTo(&d.Resources)
		return
	}
	seen := false
	for kind, count := range n.Pairs() {
		asked, err := parseAccelerators(kind + ":" + count.Text())
		count.Report(err)
		if seen {
			count.Fail("this is a second type", "name one")
		}
		asked.applyTo(&d.Resources)
		seen = true
	}
}

func (d *draft) readServices(n yamlfile.Node) {
	for name, value := range n.Pairs() {
		s := plan.Service{Name: name}
		checkProcessName(value, name)
		value.Read(yamlfile.Fields{
			"run":  func(n yamlfile.Node) { s.Command = readCommand(n) },
			"port": func(n yamlfile.Node) { s.Port = yamlfile.As(n, wholeNumber(1, 65535)) },
		}, nil)
		if s.Command.IsZero() {
			value.Fail("this service has no command", "add `run:`")
		}
		d.Services = append(d.Services, s)
	}
}

var processName = text.Pattern(`^[A-Za-z][\w-]{0,39}$`)

func checkProcessName(n yamlfile.Node, name string) {
	if !processName().MatchString(name) {
		n.Fail("this name cannot be part of a variable's", "start with a letter, and use up to 40 letters, digits, - and _")
	}
}

func readResume(n yamlfile.Node) *plan.Resume {
	resume := &plan.Resume{MaxAttempts: plan.DefaultMaxAttempts}
	if n.IsScalar() {
		if !n.Bool() {
			return nil
		}
		return resume
	}
	n.Read(yamlfile.Fields{
		"signal":       func(n yamlfile.Node) { resume.Signal = yamlfile.As(n, parseSignal) },
		"grace":        func(n yamlfile.Node) { resume.Grace = yamlfile.As(n, parseLimit) },
		"max_attempts": func(n yamlfile.Node) { resume.MaxAttempts = yamlfile.As(n, wholeNumber(1, 10_000)) },
	}, nil)
	return resume
}

func (r *reader) readLimits(n yamlfile.Node) {
	limits := &r.job.Plan.Limits
	count := wholeNumber(1, 1<<30)
	n.Read(yamlfile.Fields{
		"snapshot_size":   func(n yamlfile.Node) { r.job.MaxBytes = yamlfile.As(n, units.ParseSize) },
		"snapshot_files":  func(n yamlfile.Node) { r.job.MaxFiles = yamlfile.As(n, count) },
		"mirror_size":     func(n yamlfile.Node) { limits.MirrorBytes = yamlfile.As(n, units.ParseSize) },
		"mirror_files":    func(n yamlfile.Node) { limits.MirrorFiles = yamlfile.As(n, count) },
		"mirror_interval": func(n yamlfile.Node) { limits.MirrorInterval = yamlfile.As(n, parseLimit) },
		"arrival":         func(n yamlfile.Node) { limits.Arrival = yamlfile.As(n, parseLimit) },
		"queue":           func(n yamlfile.Node) { limits.Queue = yamlfile.As(n, parseLimit) },
		"stall":           func(n yamlfile.Node) { limits.Stall = yamlfile.As(n, parseLimit) },
		"silence":         func(n yamlfile.Node) { limits.Silence = yamlfile.As(n, parseLimit) },
	}, nil)
}
