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

// Options say how to import.
type Options struct {
	// Command, if there is one, replaces the file's own.
	Command []string
	// Portable turns a batch script's tasks and container into keys of the job file, so that it needs no Slurm.
	// The job may then differ from the script, in ways that the result lists.
	Portable bool
}

// A conversion is one import under way.
type conversion struct {
	// file is the source's name in messages, and kind says what it is, as in "a Ray cluster file".
	file, kind string
	// command is the one that the user gave, for the shell.
	command  string
	portable bool
	job      mapping
	// moves are sorted by the length of their paths, the longest first. outputs has the folders below $SORTIE_OUTPUT.
	moves   []move
	outputs mapping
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

// Import converts a file, which messages call name.
func Import(name string, data []byte, o Options) (*Result, error) {
	if len(data) > MaxBytes {
		return nil, problem.Errorf(problem.FileTooLarge, "%s is over the limit of 1 MiB", name).
			WithFix("name the job's configuration, not its code or data")
	}
	source, err := text.DecodeStrictly(name, data)
	if err != nil {
		return nil, err
	}
	c := &conversion{file: name, command: jobfile.CommandOf(o.Command).String(), portable: o.Portable}
	root, err := c.convert(source)
	if err != nil {
		return nil, err
	}
	if err := c.errors.Err(); err != nil {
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
	// A source that does not parse has no keys. Its error is of use only if it was meant as one of the known kinds.
	root, parseErr := c.parseYAML(source)
	switch {
	case isAIPlatformConfig(root):
		c.fromAIPlatform(root)
	case isRayCluster(root):
		c.fromRay(root)
	case isJobFile(root):
		return nil, problem.Errorf(problem.UnknownKind, "%s is already a job file", c.file).
			WithFix("try it with `sortie check %s`", text.Quote(c.file))
	case isSkyPilotTask(root):
		c.fromSkyPilot(root)
	case heredoc().MatchString(source) && knownKeys().MatchString(source):
		return nil, launchScriptError(c.file, source)
	case parseErr != nil && knownKeys().MatchString(source):
		return nil, parseErr
	default:
		return nil, problem.Errorf(problem.UnknownKind, "%s is not a kind of file that sortie can import", c.file).
			WithFix("name an AI Platform config (it has trainingInput), a Ray cluster file (available_node_types), " +
				"an sbatch script (#SBATCH lines before its first command) or a SkyPilot task (run)")
	}
	return root, nil
}

func isJobFile(root *value) bool {
	return root.has("roles", "sweep", "framework", "environment", "procs_per_node") && root.has("run", "roles", "resources")
}

// launchScriptError refuses a shell script that has the file to import in a here-document.
func launchScriptError(name, source string) error {
	const fix = "save the lines of its here-document as a file of their own"
	start := heredoc().FindStringIndex(source)[0]
	variables := sortedSet(variable().FindAllString(source[start:], -1))
	if len(variables) == 0 {
		return problem.Errorf(problem.UnknownKind, "%s is a script that writes the file to import", name).WithFix(fix)
	}
	const message = "%s is a script that writes the file to import, with unexpanded variables: %s"
	return problem.Errorf(problem.UnexpandedVariable, message, name, text.Some(variables, 5)).WithFix("%s; then %s", fix, expandFirst)
}

// noLine is the line of a loss that has no one place in the source.
const noLine = 0

const expandFirst = "write the values in, or export the variables and run `envsubst < FILE | sortie import -`"

// lose lists something as not carried over.
func (c *conversion) lose(line int, format string, args ...any) {
	l := loss{line: line, text: text.Printable(fmt.Sprintf(format, args...))}
	if !slices.Contains(c.losses, l) {
		c.losses = append(c.losses, l)
	}
}

// note tells the user of something that is left to do.
func (c *conversion) note(format string, args ...any) {
	note := text.Printable(fmt.Sprintf(format, args...))
	if !slices.Contains(c.notes, note) {
		c.notes = append(c.notes, note)
	}
}

// setRun sets the command, or tells the user to give one.
func (c *conversion) setRun(script string) {
	c.job.set("run", script)
	if script == "" {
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
	r := &Result{
		Target: "sortie target add " + text.Quote(c.target...),
		// The lists are never null in JSON.
		NotCarried: []string{},
		Notes:      append([]string{}, c.notes...),
	}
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
	origin := fmt.Sprintf("Imported from %s, %s.", filepath.Base(c.file), c.kind)
	section(origin+" Its target, with your own values for any in capitals:", "", r.Target)
	section("Not carried over:", "- ", r.NotCarried...)
	section("Notes:", "- ", r.Notes...)
	job, _ := c.job.render()
	r.Job = b.String() + job
	return r
}
