package importer

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/lib/text"
)

var (
	// siteOptions choose a place or a policy, and leave what runs as it is.
	siteOptions = strings.Fields(`begin clusters comment constraint contiguous core-spec cores-per-socket deadline distribution exclude exclusive
		gpu-bind gres-flags hint licenses mail-type mail-user mincpus network nice nodelist ntasks-per-core oversubscribe prefer
		reservation sockets-per-node switches threads-per-core time-min tmp wckey`)
	longOptions = append(strings.Fields(`account array chdir cpus-per-gpu cpus-per-task dependency error export gpus gpus-per-node gpus-per-task gres
		job-name mem mem-per-cpu mem-per-gpu no-requeue nodes ntasks ntasks-per-node open-mode output partition qos
		requeue signal time wrap`), siteOptions...)
	otherNames = map[string]string{
		"A": "account", "a": "array", "b": "begin", "C": "constraint", "c": "cpus-per-task", "D": "chdir", "d": "dependency", "e": "error",
		"G": "gpus", "J": "job-name", "L": "licenses", "M": "clusters", "m": "distribution", "N": "nodes", "n": "ntasks", "o": "output",
		"p": "partition", "q": "qos", "S": "core-spec", "s": "oversubscribe", "t": "time", "w": "nodelist", "x": "exclude",
		"tasks-per-node": "ntasks-per-node", "tasks": "ntasks", "cpus": "cpus-per-task",
	}

	directiveWord = text.Pattern(`(?:"[^"]*"|'[^']*'|[^\s#])+|#.*`)
	quoted        = text.Pattern(`"([^"]*)"|'([^']*)'`)
	optionWord    = text.Pattern(`^(?:--([\w-]+)=?|-([A-Za-z])=?)(.*)$`)
	shellName     = text.Pattern(`^#!.*\b(ba|da|k|z)?sh\b`)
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
		if !shellName().MatchString(shebang) {
			c.lose(1, "the script itself, which is for %s and not for bash: keep it in the project, and name it as the command", shebang[2:])
			return options, ""
		}
		lines[0] = ""
		if errexitFlag().MatchString(shebang) {
			lines[0] = "set -e"
		}
	}
	return options, strings.Join(lines, "\n")
}

// addOptions reads one line's options. As in sbatch, the last of a name wins.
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
		v.children = slices.DeleteFunc(v.children, func(other *value) bool { return other.key == name })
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
