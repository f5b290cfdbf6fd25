package progress

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/sortie/sortie/internal/lib/pystack"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
)

// Stacks returns where each of the node's processes is.
func (w *Watcher) Stacks() []run.StackGroup {
	w.mu.Lock()
	defer w.mu.Unlock()

	members := w.members()
	hasChild := map[int]bool{}
	for _, p := range members {
		hasChild[p.Parent] = true
	}

	var groups []run.StackGroup
	// Members come before their children, so this is known for each by the time that those come.
	isUnderPython := map[int]bool{}
	for _, p := range members {
		threads, err := w.stacks.Read(p.PID)
		isPython := err == nil && len(threads) > 0
		isUnderPython[p.PID] = isPython || isUnderPython[p.Parent]

		var g run.StackGroup
		switch {
		case isPython:
			g = w.pythonStack(threads, w.linesFor(p.PID))
		case hasChild[p.PID] && slices.Contains(shells, p.Name):
			continue // It only waits for what it has started.
		default:
			g = nativeStack(p, err)
			if isUnderPython[p.Parent] || hasChild[p.PID] || slices.Contains(filters, p.Name) {
				g.Part = run.PartHelper
			}
		}
		g.Members = []run.StackMember{stackMember(p.PID, p.owner)}
		groups = append(groups, g)
	}
	return run.GroupStacks(groups).Groups
}

var (
	shells  = []string{"sh", "bash", "dash", "zsh"}
	filters = []string{"tee", "grep", "sed", "awk", "cat"}
)

func stackMember(pid int, owner plan.Process) run.StackMember {
	m := run.StackMember{Process: owner}
	if rank, err := strconv.Atoi(variablesOf(pid)["RANK"]); err == nil {
		m.Rank = &rank
	}
	return m
}

// nativeStack gives what the kernel tells of a process. It leaves out the arguments, which may hold a secret.
func nativeStack(p member, pythonErr error) run.StackGroup {
	state := valueAfter(readProc(p.PID, "status"), "\nState:")
	_, state, _ = strings.Cut(strings.TrimSuffix(state, ")"), "(")
	if call := readProc(p.PID, "wchan"); call != "" && call != "0" {
		state += " in the kernel's " + call
	}

	g := run.StackGroup{Text: p.Name + ": " + state + "\n", Place: p.Name}
	if pythonErr != nil && !errors.Is(pythonErr, pystack.ErrNotPython) && strings.HasPrefix(p.Name, "python") {
		g.Text += "its Python stack cannot be read: " + strings.ReplaceAll(pythonErr.Error(), strconv.Itoa(p.PID), "PID") + "\n"
	}
	return g
}

func (w *Watcher) pythonStack(threads []pystack.Thread, source linesOf) run.StackGroup {
	threads[0] = sinceFork(threads[0])
	main := threads[0]
	at := placeOf(main, source)

	// A wait's own frames differ from one moment to the next, and would part processes that are alike.
	own := main[len(main)-1]
	for _, f := range main {
		if !isInstalled(f.File) {
			own = f
		}
	}
	if header, w := waitingLoop(source(own), own.Line); w != noWait {
		own.Line = header
	}

	return run.StackGroup{
		Text:  w.threadsText(threads, source),
		Part:  partOf(main),
		Wait:  at.words,
		Place: fmt.Sprintf("%s:%d", shortName(own.File, w.Work), own.Line),
	}
}

// sinceFork leaves out the frames that a process of Python's multiprocessing has inherited from its parent.
func sinceFork(frames pystack.Thread) pystack.Thread {
	for i, f := range slices.Backward(frames[:len(frames)-1]) {
		if f.Function == "_bootstrap" && strings.HasSuffix(f.File, "multiprocessing/process.py") {
			return frames[i+1:]
		}
	}
	return frames
}

func partOf(main pystack.Thread) run.Part {
	isLoader := slices.ContainsFunc(main, func(f pystack.Frame) bool { return f.Function == "_worker_loop" })
	fetches := slices.ContainsFunc(main, func(f pystack.Frame) bool { return f.Function == "fetch" })
	switch {
	case isLoader && fetches:
		return run.PartLoader
	case isLoader || slices.ContainsFunc(main, isHelper):
		return run.PartHelper
	}
	return ""
}

// threadsText writes the main thread, and then the others, with like ones together.
func (w *Watcher) threadsText(threads []pystack.Thread, source linesOf) string {
	var others []string
	counts := map[string]int{}
	for _, thread := range threads[1:] {
		frames := w.framesText(thread, source)
		if counts[frames] == 0 {
			others = append(others, frames)
		}
		counts[frames]++
	}
	slices.Sort(others)

	all := "main thread\n" + w.framesText(threads[0], source)
	for _, frames := range others {
		all += text.Count(counts[frames], "other thread") + "\n" + frames
	}
	return all
}

// framesText has the innermost call last, as a traceback does. The user's own lines are quoted.
func (w *Watcher) framesText(frames pystack.Thread, source linesOf) string {
	var b strings.Builder
	for _, f := range frames {
		isThreadsStart := strings.HasSuffix(f.File, "/threading.py") && strings.HasPrefix(f.Function, "_bootstrap")
		if isThreadsStart || strings.HasPrefix(f.File, "<frozen importlib") {
			continue
		}
		fmt.Fprintf(&b, "  %s:%d in %s", shortName(f.File, w.Work), f.Line, f.Function)
		if code := w.quote(f, source); code != "" {
			b.WriteString(": " + code)
		}
		b.WriteString("\n")
	}
	return b.String()
}

// quote returns a frame's line if that is the user's own. It is masked while it is whole, since half of a key is not known for one.
func (w *Watcher) quote(f pystack.Frame, source linesOf) string {
	if isInstalled(f.File) {
		return ""
	}
	return fmt.Sprintf("%.100s", codeOf(w.Redact(wholeLine(source(f), f.Line))))
}
