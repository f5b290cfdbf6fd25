package importer

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/lib/text"
)

var (
	// siteOptions choose a place or a policy, and leave what runs as it is.
	siteOptions = strings.Fields(`acctg-freq batch bb begin comment contiguous core-spec cores-per-socket cpu-freq deadline
		distribution exclusive extra-node-info gpu-bind gpu-freq gres-flags hint licenses mail-user mem-bind mincpus
		network nice no-kill nodelist ntasks-per-core overcommit oversubscribe prefer priority profile propagate segment
		sockets-per-node spread-job switches thread-spec threads-per-core time-min tmp tres-bind use-min-nodes wait-all-nodes wckey`)
	// taskOptions say how many tasks there are, and what each gets.
	taskOptions = strings.Fields(`nodes ntasks ntasks-per-node ntasks-per-gpu ntasks-per-socket cpus-per-task cpus-per-gpu
		gpus gpus-per-node gpus-per-socket gpus-per-task tres-per-task mem-per-cpu mem-per-gpu`)
	longOptions = slices.Concat(siteOptions, taskOptions, strings.Fields(`account array chdir clusters constraint dependency
		error exclude export gres job-name mail-type mem no-requeue open-mode output partition qos requeue reservation signal time
		wait wrap`))
	// unusableOption matches those that concern the submit alone, and those that would put sortie's runner in a container.
	unusableOption = text.Pattern(`^(wait|test-only|hold|parsable|quiet|verbose|input|export-file|container.*|environment)$`)
	otherNames     = map[string]string{
		"A": "account", "a": "array", "b": "begin", "C": "constraint", "c": "cpus-per-task", "D": "chdir", "d": "dependency", "e": "error",
		"G": "gpus", "J": "job-name", "L": "licenses", "M": "clusters", "m": "distribution", "N": "nodes", "n": "ntasks", "o": "output",
		"p": "partition", "q": "qos", "S": "core-spec", "s": "oversubscribe", "t": "time", "w": "nodelist", "x": "exclude",
		"B": "extra-node-info", "k": "no-kill", "O": "overcommit",
		"tasks-per-node": "ntasks-per-node", "tasks": "ntasks", "cpus": "cpus-per-task",
	}

	directiveWord = text.Pattern(`(?:"[^"]*"|'[^']*'|[^\s#])+|#.*`)
	quoted        = text.Pattern(`"([^"]*)"|'([^']*)'`)
	optionWord    = text.Pattern(`^(?:--([\w-]+)=?|-([A-Za-z])=?)(.*)$`)
	shellName     = text.Pattern(`^#!.*\b(ba|da|k|z)?sh\b`)
	// shellFlags matches those of a #! line that `set` takes too.
	shellFlags = text.Pattern(`\s-l?([eux]+)l?\b`)
)

// isBatchScript reports whether an #SBATCH line comes before the first command.
func isBatchScript(source string) bool {
	for line := range strings.Lines(source) {
		line = strings.TrimSpace(line)
		if strings.HasPrefix(line, "#SBATCH") {
			return true
		}
		if isCommand(line) {
			return false
		}
	}
	return false
}

// isCommand reports whether a trimmed line is neither empty nor a comment.
func isCommand(line string) bool { return line != "" && line[0] != '#' }

// readDirectives returns the options that sbatch would read, and the script with those lines left blank.
func (c *conversion) readDirectives(source string) (options *value, body string) {
	options = &value{c: c, seen: true}
	lines := strings.Split(source, "\n")
	// whyIgnored is set from the line on which directives cease to count.
	var whyIgnored string
	for i, line := range lines {
		trimmed := strings.TrimSpace(line)
		given, isDirective := strings.CutPrefix(strings.ReplaceAll(trimmed, "\u00a0", " "), "#SBATCH")
		if !isDirective {
			if whyIgnored == "" && isCommand(trimmed) {
				whyIgnored = "sbatch ignores it too, after the first command"
			}
			continue
		}
		if whyIgnored != "" {
			c.lose(i+1, "%s: %s", trimmed, whyIgnored)
			continue
		}
		lines[i] = ""
		given = strings.TrimSpace(given)
		if given == "hetjob" || given == "packjob" {
			whyIgnored = "only a heterogeneous job's first component is kept; add `roles`"
			continue
		}
		options.addOptions(i+1, given)
	}

	if shebang := lines[0]; strings.HasPrefix(shebang, "#!") {
		shell := shellName().FindStringSubmatch(shebang)
		if shell == nil {
			c.lose(1, "the script itself, which is for %s and not for bash: keep it in the project, and name it as the command", shebang[2:])
			return options, ""
		}
		if dialect := shell[1]; dialect == "k" || dialect == "z" {
			c.lose(1, "%ssh: bash runs the script; if it cannot, keep it in the project, and name it as the command", dialect)
		}
		lines[0] = ""
		if flags := shellFlags().FindStringSubmatch(shebang); flags != nil {
			lines[0] = "set -" + flags[1]
		}
	}
	return options, strings.Join(lines, "\n")
}

// addOptions reads one line's options. As in sbatch, the last of a name wins, but the types of mail add up.
func (v *value) addOptions(line int, given string) {
	var open *value // an option whose value may be the next word
	for _, word := range directiveWord().FindAllString(given, -1) {
		if word[0] == '#' {
			break
		}
		m := optionWord().FindStringSubmatch(word)
		if m == nil && open != nil {
			open.scalar = unquote(word)
			open = nil
			continue
		}
		if m == nil {
			v.c.lose(line, "%s: this is not an option", word)
			continue
		}
		name := longName(m[1] + m[2])
		option := &value{c: v.c, key: name, path: "--" + name, line: line, scalar: unquote(m[3])}
		if len(name) == 1 {
			option.path = "-" + name
		}
		if name != "mail-type" {
			v.children = slices.DeleteFunc(v.children, func(other *value) bool { return other.key == name })
		}
		v.children = append(v.children, option)
		open = nil
		if m[3] == "" {
			open = option
		}
	}
}

func unquote(word string) string { return quoted().ReplaceAllString(word, "$1$2") }

// longName resolves a letter, and an abbreviation that fits one option.
func longName(name string) string {
	fitting := slices.DeleteFunc(slices.Clone(longOptions), func(long string) bool { return !strings.HasPrefix(long, name) })
	if len(fitting) == 1 && len(name) > 1 {
		return fitting[0]
	}
	return cmp.Or(otherNames[name], name)
}
