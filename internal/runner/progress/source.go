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

// lineAt returns a line's code, less its indent and any comment. The first line is 1.
func lineAt(lines []string, number int) string {
	if number < 1 || number > len(lines) {
		return ""
	}
	code, _, _ := strings.Cut(lines[number-1], "#")
	return strings.TrimSpace(code)
}

var (
	takesLock  = text.Pattern(`\.acquire\(|^with .*(?i:(\b|_)r?lock|mutex|semaphore)\b.*:|\b(flock|lockf)\(`)
	meetsPeers = text.Pattern(`(?i)\b\w*(barrier|spin_lock|spin_wait)\w*\(`)
	exchanges  = text.Pattern(`\.(wait|synchronize|Allreduce|allreduce|Bcast|bcast|Allgather|allgather|Recv)\(\)?`)
)

// waitOfLine recognises the lines that call into C in order to wait.
func waitOfLine(code string) (wait, string) {
	if takesLock().MatchString(code) {
		return forLock, "for a lock"
	}
	if call := meetsPeers().FindString(code); call != "" {
		return spinning, "in " + strings.TrimSuffix(call, "(")
	}
	if match := exchanges().FindStringSubmatch(code); match != nil {
		return inExchange, "in " + match[1]
	}
	return noWait, ""
}

var (
	// Other conditions may do the work themselves, or be sure to end, as one on the time is.
	waitingHeader = text.Pattern(`^while (?:True|1|not [^:]+):\s*(.*)$`)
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

	body := []string{match[1]}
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
