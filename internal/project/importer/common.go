package importer

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
)

// This file has what several kinds of source have in common.

func (c *conversion) slurmTarget() {
	c.target = []string{"cluster", "--kind", "slurm", "--host", "HOST"}
}

var (
	// leavesFolderAlone matches the setup commands that make no files beside the code.
	leavesFolderAlone = text.Pattern(`^(sudo )?((uv |python3? -m )?pip3? (un)?install|` +
		`(conda|mamba|micromamba) (install|activate)|apt(-get)?|export|source|set|echo|nvidia-smi)\b[^;&|>]*$`)
	fetchesFiles = text.Pattern(`\b(git clone|wget|curl|unzip)\b`)
)

// keepNodesApart gives each node a folder of its own, as its machine's disk was, if they would make the same files.
// Otherwise they share one, in which every rank finds the checkpoints of the others.
func (c *conversion) keepNodesApart(setup []string, run string) {
	commands := commandsOf(strings.Join(setup, "\n"))
	makesFiles := slices.ContainsFunc(commands, func(command string) bool { return !leavesFolderAlone().MatchString(command) })
	if makesFiles || fetchesFiles().MatchString(run) {
		c.job.set("workspace", plan.PerNode)
	}
}

// setEnv sets a variable to a text that must not expand.
func (c *conversion) setEnv(name, value string) {
	c.job.at("envs").put(name, string(plan.Literal(name, value).Value))
}

// commandOr prefers the command that the user gave to the file's own script.
func (c *conversion) commandOr(own string) string {
	if c.command != "" && text.CommandLines(own) != nil {
		c.lose(noLine, "the file's own commands, since the one after -- takes their place")
	}
	return cmp.Or(c.command, own)
}

var (
	stopsAtFailure = text.Pattern(`^set\s+(-\w*e|-o errexit)`)
	// runsSeveral matches a single line that stands for several commands.
	runsSeveral = text.Pattern(`;|^(source|\.) `)
	hasPipe     = text.Pattern(`[^|]\|[^|]`)
)

// commandsOf returns a script's commands, each on one line.
func commandsOf(script string) []string {
	return text.CommandLines(strings.ReplaceAll(script, "\\\n", ""))
}

// lenient undoes the shell options that sortie sets, and that the launcher which a script was written for did not.
func lenient(script string) string {
	commands := commandsOf(script)
	if commands == nil {
		return script
	}
	first := commands[0]
	if slices.ContainsFunc(commands, hasPipe().MatchString) && !strings.Contains(first, "pipefail") {
		script = "set +o pipefail # as before, a pipe fails only if its last command does\n" + script
	}
	if (len(commands) > 1 || runsSeveral().MatchString(first)) && !stopsAtFailure().MatchString(first) {
		script = "set +e # as before, a command that fails does not end the script\n" + script
	}
	return script
}

// script joins lines into a script. If there are several, it ends with a newline, as a file does.
func script(lines ...string) string {
	s := strings.TrimSpace(strings.Join(lines, "\n"))
	if strings.Contains(s, "\n") {
		s += "\n"
	}
	return s
}

// megabytes writes a size for the job file, or "" for none.
func megabytes(n int) string {
	switch {
	case n == 0:
		return ""
	case n%1024 == 0:
		return fmt.Sprint(n/1024, "GB")
	}
	return fmt.Sprint(n, "MB")
}

// Lengths of time, in seconds.
const (
	minute = 60
	hour   = 60 * minute
	day    = 24 * hour
)

// seconds writes a length of time exactly, which units.Duration does not.
func seconds(n int) (s string) {
	for _, unit := range []struct {
		size   int
		suffix string
	}{{size: day, suffix: "d"}, {size: hour, suffix: "h"}, {size: minute, suffix: "m"}, {size: 1, suffix: "s"}} {
		if n >= unit.size {
			s += strconv.Itoa(n/unit.size) + unit.suffix
			n %= unit.size
		}
	}
	return s
}

// sortedSet returns the items in order, each once.
func sortedSet[T cmp.Ordered](items []T) []T {
	return slices.Compact(slices.Sorted(slices.Values(items)))
}

// isAbsolute reports whether a path on the cluster starts at the root or at a home folder.
func isAbsolute(name string) bool {
	return strings.HasPrefix(name, "/") || strings.HasPrefix(name, "~")
}

// aboveOne gives 0, which is not written, for a count that is the default.
func aboveOne(n int) int {
	if n > 1 {
		return n
	}
	return 0
}
