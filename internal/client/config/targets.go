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

	"github.com/sortie/sortie/internal/backend"
	kinds "github.com/sortie/sortie/internal/backend/all"
	"github.com/sortie/sortie/internal/env/container"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/yamlfile"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/project/jobfile"
)

// Targets is what the file says, together with the local target, which always exists.
type Targets struct {
	All     []backend.Config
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
	t := Targets{Default: LocalName}
	var defaultNode *yamlfile.Node
	file.Root().Read(yamlfile.Fields{
		"default": func(n yamlfile.Node) {
			t.Default = n.Text()
			defaultNode = &n
		},
		"targets": func(n yamlfile.Node) {
			for name, value := range n.Pairs() {
				t.All = append(t.All, readTarget(h, name, value))
			}
		},
	}, nil)

	if _, err := t.Get(LocalName); err != nil {
		local := plan.Target{Name: LocalName, Kind: kinds.Local.Name, Traits: kinds.Local.Traits}
		t.All = slices.Insert(t.All, 0, backend.Config{Target: local, Access: backend.Access{Root: localRoot(h)}})
	}
	if _, err := t.Get(t.Default); err != nil {
		defaultNode.Report(err)
	}
	return t, file.Problems.Err()
}

// localRoot doubles dollars, since a root may use variables.
func localRoot(h Home) string { return strings.ReplaceAll(h.LocalRoot(), "$", "$$") }

// Get returns a target by name, or the default for "".
func (t Targets) Get(name string) (backend.Config, error) {
	var names []string
	for _, c := range t.All {
		if c.Name == cmp.Or(name, t.Default) {
			return c, nil
		}
		names = append(names, c.Name)
	}

	fix := "use one of " + strings.Join(names, ", ") + ", or add it with `sortie target add`"
	if nearest := yamlfile.Nearest(name, names); nearest != "" {
		fix = "did you mean " + nearest + "? `sortie target ls` lists them"
	}
	return backend.Config{}, problem.Errorf(problem.UnknownTarget, "there is no target %q", name).WithFix("%s", fix)
}

// LocalName is the name of the target that always exists.
const LocalName = "local"

var targetName = text.Pattern(`^\w[\w.-]{0,62}$`)

// KindNames lists the kinds that a user can add, as in "ssh, slurm or gce".
func KindNames() string {
	names := AddableKinds()
	last := len(names) - 1
	return strings.Join(names[:last], ", ") + " or " + names[last]
}

// AddableKinds lists the kinds other than this machine's.
func AddableKinds() []string {
	var names []string
	for _, kind := range kinds.Kinds {
		if !kind.Traits.IsLocal {
			names = append(names, kind.Name)
		}
	}
	return names
}

// takes reports whether a key means something to a kind.
func takes(kind backend.Kind, key string) bool {
	switch key {
	case "kind", "installer", "setup", "envs", "notify", "limits":
		return true
	case "host", "ssh_args":
		return kind.Traits.LoginShell
	case "root", "cache", "node_scratch", "modules":
		return !kind.Traits.MachinePerNode
	case "engine":
		return !kind.Traits.PlatformRunsImage
	case "build", "interface":
		return kind.Traits.HasLoginNode
	case "busy_gpus":
		return !kind.Traits.MayEvict && !kind.Traits.MachinePerNode
	}
	isShared := slices.ContainsFunc(kinds.SharedKeys, func(shared backend.Key) bool { return shared.Name == key })
	return isShared || kind.HasKey(key)
}

// firstToTake names a kind to which a key means something.
func firstToTake(key string) string {
	for _, kind := range kinds.Kinds {
		if !kind.Traits.IsLocal && takes(kind, key) {
			return kind.Name
		}
	}
	return ""
}

// fieldsOf returns the readers of all keys, which fill c.
func fieldsOf(c *backend.Config) yamlfile.Fields {
	kindNames := append([]string{kinds.Local.Name}, AddableKinds()...)
	engines := append(slices.Clone(container.Engines), container.Pyxis)
	fields := yamlfile.Fields{
		"kind":     func(n yamlfile.Node) { c.Kind = n.OneOf(kindNames...) },
		"host":     func(n yamlfile.Node) { c.Host = yamlfile.As(n, yamlfile.ParseWord) },
		"ssh_args": func(n yamlfile.Node) { c.SSHArgs = readArgs(n) },
		"root":     func(n yamlfile.Node) { c.Root = n.Text() },
		"cache":    func(n yamlfile.Node) { c.Cache = n.Text() },
		"engine":   func(n yamlfile.Node) { c.Engine = n.OneOf(engines...) },
		"build":    func(n yamlfile.Node) { c.BuildInJob = n.OneOf("login", "job") == "job" },
		"setup":    func(n yamlfile.Node) { c.Setup.Steps = text.Convert[text.Raw](n.Texts()) },
		"envs":     func(n yamlfile.Node) { c.Setup.Envs = jobfile.ReadEnvs(n, nil, nil) },
		"notify":   func(n yamlfile.Node) { c.DefaultNotify = yamlfile.As(n, jobfile.ParseNotify) },
		"limits":   func(n yamlfile.Node) { c.Limits = readLimits(n) },
		"modules":  func(n yamlfile.Node) { c.Setup.Modules = jobfile.ReadModules(n) },

		"installer":    func(n yamlfile.Node) { c.Installer = n.OneOf(plan.Pip, plan.UV) },
		"interface":    func(n yamlfile.Node) { c.Interface = yamlfile.As(n, yamlfile.ParseWord) },
		"node_scratch": func(n yamlfile.Node) { c.NodeScratch = n.Text() },
		"busy_gpus":    func(n yamlfile.Node) { c.BusyGPUs = n.OneOf(plan.WaitForGPUs, plan.ShareGPUs) },
	}
	for _, key := range kinds.Keys() {
		fields[key.Name] = func(n yamlfile.Node) { key.Read(n, c) }
	}
	return fields
}

// kindOf returns the kind that a target names, if it is one. Reading the key says what is wrong with it.
func kindOf(target yamlfile.Node) (kind backend.Kind) {
	for key, value := range target.Pairs() {
		if key == "kind" && value.IsScalar() {
			kind, _ = kinds.Get(value.Text())
		}
	}
	return kind
}

// readKeys fills c from a target's keys, and returns the values of those that were given.
func readKeys(n yamlfile.Node, c *backend.Config) map[string]yamlfile.Node {
	fields := fieldsOf(c)
	// Two kinds may have a key of one name, and read it differently.
	for _, key := range kindOf(n).Keys {
		fields[key.Name] = func(n yamlfile.Node) { key.Read(n, c) }
	}

	given := map[string]yamlfile.Node{}
	for key, read := range fields {
		fields[key] = func(n yamlfile.Node) {
			given[key] = n
			read(n)
		}
	}
	n.Read(fields, map[string]string{"user": "write `host: user@host`, or set User in ~/.ssh/config"})
	return given
}

func readTarget(h Home, name string, n yamlfile.Node) backend.Config {
	c := backend.Config{Target: plan.Target{Name: name}}
	given := readKeys(n, &c)

	if _, hasKind := given["kind"]; !hasKind {
		if name == LocalName {
			c.Kind = kinds.Local.Name
		} else {
			n.Fail("this target has no kind", "set its kind to "+KindNames())
		}
	}
	kind, err := kinds.Get(c.Kind)
	if err != nil { // Reading the key has said what is wrong with it.
		return c
	}
	c.Traits = kind.Traits

	for _, key := range slices.Sorted(maps.Keys(given)) {
		if !takes(kind, key) {
			given[key].Fail("a target of kind "+kind.Name+" has no use for this",
				"remove it, or change the kind to "+firstToTake(key))
		}
	}
	switch {
	case !targetName().MatchString(name):
		n.Fail("this cannot be a target's name", "use letters, digits, -, _ and .")
	case name == LocalName && !kind.Traits.IsLocal:
		n.Fail("the name local is taken by this machine", "use another name")
	case strings.HasPrefix(c.Host, "-"):
		given["host"].Fail("a host cannot start with -", "put ssh's options in ssh_args")
	}

	if c.Engine == container.Pyxis {
		c.Engine = container.Enroot
		if _, isGiven := given["build"]; !isGiven {
			c.BuildInJob = kind.Traits.HasLoginNode
		}
	}
	if kind.Complete != nil {
		n.Report(kind.Complete(&c))
	}
	if kind.Traits.IsLocal {
		c.Root = cmp.Or(c.Root, localRoot(h))
	}
	c.Root = cmp.Or(c.Root, backend.DefaultRoot)
	return c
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
		return nil, problem.Errorf(problem.BadValue, "cannot split %q into arguments: %w", line, err).
			WithFix("write them as a list, one in each item")
	}
	return args, nil
}
