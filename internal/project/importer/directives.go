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
		job-name mem mem-per-cpu mem-per-gpu no-requeue nodes ntasks ntasks-per-node open-mode output partition qos requeue signal time wrap`), siteOptions...)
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
		if line = strings.TrimSpace(line); strings.HasPrefix(line, "#SBATCH") {
			return true
		} else if line != "" && line[0] != '#' {
			break
		}
	}
	return false
}

// readDirectives returns the options that sbatch would read, and the script with those lines left blank.
func (c *conversion) readDirectives(source string) (options *value, body string) {
	options = &value{c: c, seen: true}
	lines, ignored := strings.Split(source, "\n"), ""
	for i, line := range lines {
		trimmed := strings.TrimSpace(line)
		rest, isDirective := strings.CutPrefix(strings.ReplaceAll(trimmed, "\u00a0", " "), "#SBATCH")
		switch rest = strings.TrimSpace(rest); {
		case i == 0 && strings.HasPrefix(line, "#!"):
			if lines[i] = ""; !shellName().MatchString(line) {
				c.lose(1, "the script itself, which is for %s and not for bash: keep it in the project, and name it as the command", line[2:])
				defer func() { body = "" }()
			} else if errexitFlag().MatchString(line) {
				lines[i] = "set -e"
			}
		case !isDirective:
			if trimmed != "" && trimmed[0] != '#' {
				ignored = cmp.Or(ignored, "sbatch ignores it too, after the first command")
			}
		case ignored != "":
			c.lose(i+1, "%s: %s", trimmed, ignored)
		case rest == "hetjob" || rest == "packjob":
			lines[i], ignored = "", "only a heterogeneous job's first component is kept; add `roles`"
		default:
			lines[i] = ""
			options.addOptions(i+1, rest)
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
			open.scalar, open = quoted().ReplaceAllString(word, "$1$2"), nil
			continue
		}
		if m == nil {
			v.c.lose(line, "%s: this is not an option", word)
			continue
		}
		name := longName(m[1] + m[2])
		option := &value{c: v.c, key: name, path: "--" + name, line: line, scalar: quoted().ReplaceAllString(m[3], "$1$2")}
		if len(name) == 1 {
			option.path = "-" + name
		}
		v.children = append(slices.DeleteFunc(v.children, func(other *value) bool { return other.key == name }), option)
		if open = nil; m[3] == "" {
			open = option
		}
	}
}

// longName resolves a letter, and an abbreviation that fits one option.
func longName(name string) string {
	fitting := slices.DeleteFunc(slices.Clone(longOptions), func(long string) bool { return !strings.HasPrefix(long, name) })
	if len(fitting) == 1 && len(name) > 1 {
		return fitting[0]
	}
	return cmp.Or(otherNames[name], name)
}
