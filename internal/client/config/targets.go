// Package config reads and edits the targets file.
package config

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/shell"

	"github.com/sortie/sortie/internal/env/container"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/yamlfile"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/project/jobfile"
	"github.com/sortie/sortie/internal/target"
)

// Targets is what the file says, together with the local target, which always exists.
type Targets struct {
	All     []target.Config
	Default string
}

func open(h Home) (*yamlfile.File, error) {
	file, err := yamlfile.Read(h.TargetsFile())
	if errors.Is(err, fs.ErrNotExist) {
		return yamlfile.Parse(h.TargetsFile(), nil)
	}
	return file, err
}

// Load reads the targets file, which need not exist.
func Load(h Home) (Targets, error) {
	file, err := open(h)
	if err != nil {
		return Targets{}, err
	}
	return read(h, file)
}

func read(h Home, file *yamlfile.File) (Targets, error) {
	t := Targets{Default: plan.Local}
	var defaultNode *yamlfile.Node
	file.Root().Read(yamlfile.Fields{
		"default": func(n yamlfile.Node) { t.Default, defaultNode = n.Text(), &n },
		"targets": func(n yamlfile.Node) {
			for name, value := range n.Pairs() {
				t.All = append(t.All, readTarget(h, name, value))
			}
		},
	}, nil)
	if _, err := t.Get(plan.Local); err != nil {
		t.All = slices.Insert(t.All, 0, target.Config{Target: plan.Target{Name: plan.Local, Kind: plan.Local}, Root: localRoot(h)})
	}
	if _, err := t.Get(t.Default); err != nil {
		defaultNode.Report(err)
	}
	return t, file.Problems.Err()
}

// localRoot doubles dollars, since a root may use variables.
func localRoot(h Home) string { return strings.ReplaceAll(h.LocalRoot(), "$", "$$") }

// Get returns a target by name, or the default for "".
func (t Targets) Get(name string) (target.Config, error) {
	var names []string
	for _, c := range t.All {
		if names = append(names, c.Name); c.Name == cmp.Or(name, t.Default) {
			return c, nil
		}
	}
	fix := "use one of " + strings.Join(names, ", ") + ", or add it with `sortie target add`"
	if nearest := yamlfile.Nearest(name, names); nearest != "" {
		fix = "did you mean " + nearest + "? `sortie target ls` lists them"
	}
	return target.Config{}, problem.Errorf(problem.UnknownTarget, "there is no target %q", name).WithFix("%s", fix)
}

var (
	targetName = text.Pattern(`^\w[\w.-]{0,62}$`)
	// onlyFor lists the keys that mean something to some kinds only.
	onlyFor = map[string][]string{
		"host": {plan.SSH, plan.Slurm}, "ssh_args": {plan.SSH, plan.Slurm}, "partition": {plan.Slurm},
		"account": {plan.Slurm}, "qos": {plan.Slurm}, "sbatch_options": {plan.Slurm}, "layout": {plan.Slurm}, "build": {plan.Slurm},
		"root": hosts, "cache": hosts, "modules": hosts, "engine": append(slices.Clone(hosts), plan.GCE),
		"project": clouds, "bucket": clouds, "service_account": clouds, "region": {plan.Vertex}, "web_access": {plan.Vertex}, "zone": {plan.GCE}, "keeper": {plan.GCE},
		"network": {plan.GCE}, "subnet": {plan.GCE}, "internal_ips": {plan.GCE}, "boot_image": {plan.GCE}, "runtime_version": {plan.GCE},
		"inherited_roles": clouds, "shielded_vm": {plan.GCE}, "network_tags": {plan.GCE},
	}
	hosts  = []string{plan.SSH, plan.Slurm, plan.Local}
	clouds = []string{plan.Vertex, plan.GCE}
)

func readTarget(h Home, name string, n yamlfile.Node) target.Config {
	c := target.Config{Target: plan.Target{Name: name}}
	fields := yamlfile.Fields{
		"kind":           func(n yamlfile.Node) { c.Kind = n.OneOf(plan.Local, plan.SSH, plan.Slurm, plan.Vertex, plan.GCE) },
		"host":           word(&c.Host),
		"ssh_args":       func(n yamlfile.Node) { c.SSHArgs = readArgs(n) },
		"root":           func(n yamlfile.Node) { c.Root = n.Text() },
		"cache":          func(n yamlfile.Node) { c.Cache = n.Text() },
		"engine":         func(n yamlfile.Node) { c.Engine = n.OneOf(container.Engines...) },
		"build":          func(n yamlfile.Node) { c.BuildInJob = n.OneOf("login", "job") == "job" },
		"setup":          func(n yamlfile.Node) { c.Setup.Steps = text.Convert[text.Raw](n.Texts()) },
		"envs":           func(n yamlfile.Node) { c.Setup.Envs = jobfile.ReadEnvs(n, nil, nil) },
		"modules":        func(n yamlfile.Node) { c.Setup.Modules = jobfile.ReadModules(n) },
		"partition":      word(&c.Partition),
		"account":        word(&c.Account),
		"qos":            word(&c.QOS),
		"sbatch_options": func(n yamlfile.Node) { c.SbatchOptions = n.Texts() },
		"layout":         func(n yamlfile.Node) { c.Packed = jobfile.ReadLayout(n) },
	}
	maps.Copy(fields, googleFields(&c))
	given := map[string]yamlfile.Node{}
	for key, read := range fields {
		fields[key] = func(n yamlfile.Node) { given[key] = n; read(n) }
	}
	n.Read(fields, map[string]string{"user": "write `host: user@host`, or set User in ~/.ssh/config"})

	if _, hasKind := given["kind"]; !hasKind && name == plan.Local {
		c.Kind = plan.Local
	} else if !hasKind {
		n.Fail("this target has no kind", "set its kind to ssh, slurm, vertex or gce")
	}
	for _, key := range slices.Sorted(maps.Keys(given)) {
		if kinds, limited := onlyFor[key]; limited && c.Kind != "" && !slices.Contains(kinds, c.Kind) {
			given[key].Fail("a target of kind "+c.Kind+" has no use for this", "remove it, or change the kind to "+kinds[0])
		}
	}
	switch {
	case !targetName().MatchString(name):
		n.Fail("this cannot be a target's name", "use letters, digits, -, _ and .")
	case name == plan.Local && c.Kind != plan.Local:
		n.Fail("the name local is taken by this machine", "use another name")
	case c.Kind == plan.SSH && c.Host == "":
		n.Fail("an ssh target needs a host", "set its host, as ssh knows it")
	case strings.HasPrefix(c.Host, "-"):
		given["host"].Fail("a host cannot start with -", "put ssh's options in ssh_args")
	}
	if c.Kind == plan.Local {
		c.Root = cmp.Or(c.Root, localRoot(h))
	} else if c.IsCloud() {
		completeCloud(&c, n)
	}
	c.Root = cmp.Or(c.Root, target.DefaultRoot)
	return c
}

func word(into *string) func(yamlfile.Node) {
	return func(n yamlfile.Node) { *into = yamlfile.As(n, jobfile.ParseWord) }
}

// readArgs reads a list of arguments, or a line of them.
func readArgs(n yamlfile.Node) []string {
	if n.IsList() {
		return n.Texts()
	}
	return yamlfile.As(n, SplitArgs)
}

// SplitArgs splits a line of arguments as a shell would.
func SplitArgs(line string) ([]string, error) {
	args, err := shell.Fields(line, nil)
	if err != nil {
		return nil, problem.Errorf(problem.BadValue, "cannot split %q into arguments: %v", line, err).WithFix("write them as a list, one in each item")
	}
	return args, nil
}
