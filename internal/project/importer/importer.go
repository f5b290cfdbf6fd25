// Package importer turns other launchers' files into job files. It lists
// whatever it cannot carry over.
package importer

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/project/jobfile"
)

// MaxBytes bounds a file to import.
const MaxBytes = 1 << 20

// A Result is an imported file. Its JSON is a public format.
type Result struct {
	// Job is the job file, with all the rest in its comments.
	Job string `json:"job"`
	// Target is the command that adds the target.
	Target     string   `json:"target"`
	NotCarried []string `json:"not_carried"`
	// Notes say what is left for the user to do.
	Notes []string `json:"notes"`
}

// A conversion is one import under way.
type conversion struct {
	file, kind string
	// command is the one that the user gave, for the shell.
	command string
	job     mapping
	// target holds the words after `sortie target add`.
	target []string
	losses []loss
	notes  []string
	errors problem.List
}

// A loss is something in the source, at a line if that is known, that the job file lacks.
type loss struct {
	line int
	text string
}

// Import converts a file, which messages call name. A command, if there is one, replaces the file's own.
func Import(name string, data []byte, command []string) (*Result, error) {
	if len(data) > MaxBytes {
		return nil, problem.Errorf(problem.FileTooLarge, "%s is over the limit of 1 MiB", name).WithFix("name the job's configuration, not its code or data")
	}
	source, err := text.DecodeStrictly(name, data)
	if err != nil {
		return nil, err
	}
	c := &conversion{file: name, command: jobfile.CommandOf(command).String()}
	root, err := c.convert(source)
	if err = cmp.Or(err, c.errors.Err()); err != nil {
		return nil, err
	}
	root.listUnread()
	if err := c.dropInvalid(); err != nil {
		return nil, err
	}
	return c.result(), nil
}

var (
	knownKeys = text.Pattern(`(?m)^\W*(trainingInput|training_input|available_node_types|cluster_name|resources|run)"?\s*:|^\s*#SBATCH`)
	heredoc   = text.Pattern(`(?m)^[^#\n]*\b(cat|sbatch|tee|envsubst)\b.*<<-?\s*\\?['"]?\w`)
)

// convert tells the kind of file by its content, and returns what it read.
func (c *conversion) convert(source string) (*value, error) {
	if isBatchScript(source) {
		return c.fromSbatch(source), nil
	}
	root, err := c.parseYAML(source)
	switch {
	case root.has("trainingInput", "training_input", "scaleTier", "hyperparameterMetricTag", "customCommands", "cloudml", "gcloud") ||
		root.get("hyperparameters").has("maxTrials", "hyperparameterMetricTag"):
		c.fromAIPlatform(root)
	case root.has("available_node_types", "head_node", "head_start_ray_commands") || root.has("cluster_name") && root.has("provider", "max_workers"):
		c.fromRay(root)
	case root.has("roles", "sweep", "framework", "environment", "procs_per_node") && root.has("run", "roles", "resources"):
		return nil, problem.Errorf(problem.UnknownKind, "%s is already a job file", c.file).WithFix("try it with `sortie check %s`", text.Quote(c.file))
	case root.has("run", "setup", "file_mounts", "num_nodes") || root.get("resources").has("accelerators", "cloud", "infra", "cpus", "instance_type"):
		c.fromSkyPilot(root)
	case heredoc().MatchString(source) && knownKeys().MatchString(source):
		return nil, launchScript(c.file, source)
	case err != nil && knownKeys().MatchString(source):
		return nil, err
	default:
		return nil, problem.Errorf(problem.UnknownKind, "%s is not a kind of file that sortie can import", c.file).
			WithFix("name an AI Platform config (it has trainingInput), a Ray cluster file (available_node_types), an sbatch script (#SBATCH lines before its first command) or a SkyPilot task (run)")
	}
	return root, nil
}

const (
	expandFirst = "write the values in, or export the variables and run `envsubst < FILE | sortie import -`"
)

func launchScript(name, source string) error {
	const fix = "save the lines of its here-document as a file of their own"
	names := variable().FindAllString(source[heredoc().FindStringIndex(source)[0]:], -1)
	if names == nil {
		return problem.Errorf(problem.UnknownKind, "%s is a script that writes the file to import", name).WithFix(fix)
	}
	return problem.Errorf(problem.UnexpandedVariable, "%s is a script that writes the file to import, with unexpanded variables: %s", name, text.Some(slices.Compact(slices.Sorted(slices.Values(names))), 5)).
		WithFix("%s; then %s", fix, expandFirst)
}

func (c *conversion) lose(line int, format string, args ...any) {
	if l := (loss{line, text.Printable(fmt.Sprintf(format, args...))}); !slices.Contains(c.losses, l) {
		c.losses = append(c.losses, l)
	}
}

func (c *conversion) note(format string, args ...any) {
	if note := text.Printable(fmt.Sprintf(format, args...)); !slices.Contains(c.notes, note) {
		c.notes = append(c.notes, note)
	}
}

// setRun sets the command, or tells the user to give one.
func (c *conversion) setRun(script string) {
	if c.job.set("run", script); script == "" {
		c.note("the file has no command: give one, as in `sortie run job.yaml -- python train.py`, or add `run:`")
	}
}

// flag adds a flag to the target, if it has a value.
func (c *conversion) flag(name, value string) {
	switch {
	case strings.HasPrefix(value, "-"):
		c.target = append(c.target, name+"="+value)
	case value != "":
		c.target = append(c.target, name, value)
	}
}

func (c *conversion) result() *Result {
	r := &Result{NotCarried: []string{}, Notes: append([]string{}, c.notes...), Target: "sortie target add " + text.Quote(c.target...)}
	slices.SortStableFunc(c.losses, func(a, b loss) int { return cmp.Compare(a.line, b.line) })
	for _, l := range c.losses {
		if l.line > 0 {
			l.text = fmt.Sprintf("line %d: %s", l.line, l.text)
		}
		r.NotCarried = append(r.NotCarried, l.text)
	}
	var b strings.Builder
	section := func(title, bullet string, lines ...string) {
		if len(lines) > 0 {
			b.WriteString(comment(title))
		}
		for _, line := range lines {
			b.WriteString(comment("  " + bullet + line))
		}
	}
	section(fmt.Sprintf("Imported from %s, %s. Its target, with your own values for any in capitals:", filepath.Base(c.file), c.kind), "", r.Target)
	section("Not carried over:", "- ", r.NotCarried...)
	section("Notes:", "- ", r.Notes...)
	job, _ := c.job.render()
	r.Job = b.String() + job
	return r
}
