package progress

import (
	"fmt"
	"path"
	"strings"

	"github.com/sortie/sortie/internal/lib/pystack"
	"github.com/sortie/sortie/internal/lib/text"
)

// sources has the lines of the files that stacks have led to, by name.
type sources map[string][]string

// linesFor returns the way to the source of a process's frames.
func (w *Watcher) linesFor(pid int) linesOf {
	if w.sources == nil {
		w.sources = sources{}
	}
	return func(f pystack.Frame) []string {
		lines, isKnown := w.sources[f.File]
		if isKnown || path.Ext(f.File) != ".py" {
			return lines
		}
		// The process may be in a container of its own.
		file := fmt.Sprintf("/proc/%d/cwd/%s", pid, f.File)
		if path.IsAbs(f.File) {
			file = fmt.Sprintf("/proc/%d/root%s", pid, f.File)
		}
		data, _ := text.ReadFile(file, 4<<20) // Without its source, a line is taken for work.
		w.sources[f.File] = strings.Split(string(data), "\n")
		return w.sources[f.File]
	}
}

// wholeLine returns "" for a line that is not there. The first is 1.
func wholeLine(lines []string, number int) string {
	if number < 1 || number > len(lines) {
		return ""
	}
	return lines[number-1]
}

// codeOf returns a line less its indent and any comment.
func codeOf(line string) string {
	code, _, _ := strings.Cut(line, "#")
	return strings.TrimSpace(code)
}

func lineAt(lines []string, number int) string { return codeOf(wholeLine(lines, number)) }

var (
	takesLock  = text.Pattern(`\.acquire\(|^with .*(?i:(\b|_)r?lock|mutex|semaphore)\b.*:|\b(flock|lockf)\(`)
	meetsPeers = text.Pattern(`(?i)(?:^|: )(?:[\w.]+\.)?(\w*(?:barrier|barrier_wait|spin_lock|spin_wait))\(`)
	exchanges  = text.Pattern(`\.(wait|synchronize|Allreduce|allreduce|Bcast|bcast|Allgather|allgather|Recv)\(\)?`)
)

// waitOfLine recognises the lines that call into C in order to wait.
func waitOfLine(code string) (wait, string) {
	if takesLock().MatchString(code) {
		return forLock, "for a lock"
	}
	// A call whose result is used, such as that of log_barrier, is a computation.
	if match := meetsPeers().FindStringSubmatch(code); match != nil {
		return spinning, "in " + match[1]
	}
	if match := exchanges().FindStringSubmatch(code); match != nil {
		return inExchange, "in " + match[1]
	}
	return noWait, ""
}

var (
	// Other conditions may do the work themselves, or be sure to end, as one on the time is.
	waitingHeader = text.Pattern(`^while (True|1|not [^:]+):\s*(.*)$`)
	// A call in the condition is taken for work, as in "while not solver.step()", unless its name asks a question.
	question      = text.Pattern(`(?i)(\b|_)(is_?\w+|done|ready|completed?|finished|locked|exists|empty|poll|query|test)\(`)
	idleStatement = text.Pattern(`^(pass|continue|\.\.\.|[\w.]*(sleep|sched_yield)\(.*\))?$`)
)

// waitingLoop recognises a line of a loop that only waits for its condition. It returns the loop's first line.
func waitingLoop(lines []string, number int) (header int, w wait) {
	if number > len(lines) {
		return 0, noWait
	}
	header = number
	for header > 1 && idleStatement().MatchString(lineAt(lines, header)) {
		header--
	}
	match := waitingHeader().FindStringSubmatch(lineAt(lines, header))
	if match == nil {
		return 0, noWait
	}
	if condition := match[1]; strings.Contains(condition, "(") && !question().MatchString(condition) {
		return 0, noWait
	}

	body := []string{match[2]}
	last := header
	for last < len(lines) && (lineAt(lines, last+1) == "" || indent(lines[last]) > indent(lines[header-1])) {
		last++
		body = append(body, lineAt(lines, last))
	}
	if number > last {
		return 0, noWait
	}

	w = spinning
	for _, statement := range body {
		if !idleStatement().MatchString(statement) {
			return 0, noWait
		}
		if strings.Contains(statement, "sleep(") {
			w = sleeping
		}
	}
	return header, w
}

func indent(line string) int { return len(line) - len(strings.TrimLeft(line, " \t")) }
