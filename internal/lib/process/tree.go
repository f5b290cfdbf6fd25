package process

import (
	"context"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/sortie/sortie/internal/lib/backoff"
)

// info is a row of the system's process table.
type info struct {
	pid, parent, group int
	name               string
	started            uint64 // It is in the system's own unit, and tells a process from a later one with its pid.
	zombie             bool
	caught             uint64 // Bit n-1 is set if signal n has a handler.
	// cpu includes that of the children that it has waited for. Only Linux gives these two.
	cpu      time.Duration
	resident int64
}

func (p info) isInGroupOf(leaders []*Child) bool {
	return slices.ContainsFunc(leaders, func(c *Child) bool { return c.PID == p.group })
}

// A family gives a process's children.
type family func(parent int) []info

// wholeFamily reads the row of every process on the machine.
func wholeFamily() family {
	children := map[int][]info{}
	for _, p := range table() {
		children[p.parent] = append(children[p.parent], p)
	}
	return func(parent int) []info { return children[parent] }
}

// A walk gathers the live processes at and below those that it visits, each once.
type walk struct {
	children family
	seen     map[int]bool
	live     []info
}

func (w *walk) visit(p info) {
	if w.seen[p.pid] {
		return
	}
	w.seen[p.pid] = true
	if !p.zombie {
		w.live = append(w.live, p)
	}
	for _, child := range w.children(p.pid) {
		w.visit(child)
	}
}

// descendants lists the live processes below this one, and those in the groups
// that the given children lead, which is how orphans are found without Adopt.
func descendants(groups []*Child) []int {
	w := walk{children: currentFamily(), seen: map[int]bool{}}
	for _, p := range w.children(os.Getpid()) {
		w.visit(p)
	}
	if !canAdopt {
		for _, p := range w.children(1) {
			if p.isInGroupOf(groups) {
				w.visit(p)
			}
		}
	}
	var pids []int
	for _, p := range w.live {
		pids = append(pids, p.pid)
	}
	return pids
}

// StopAll ends every descendant of this process: TERM, then KILL for those that
// outlast the grace. started lists the children that this process has had.
func StopAll(grace time.Duration, started ...*Child) {
	signalAll := func(sig syscall.Signal) {
		for _, pid := range descendants(started) {
			_ = kill(pid, sig) // It may just have ended.
		}
	}
	// A walk misses one whose parent dies meanwhile, so the kernel has the last word where it can.
	gone := func() bool { return childless() || (!canAdopt && len(descendants(started)) == 0) }
	ctx := context.Background()
	if grace > 0 && !gone() {
		signalAll(syscall.SIGTERM)
		backoff.Until(ctx, grace, gone)
	}
	// The kill is repeated, since a process may fork meanwhile. The wait is bounded, since one may be stuck in the kernel.
	backoff.Until(ctx, 5*time.Second, func() bool {
		if gone() {
			return true
		}
		signalAll(syscall.SIGKILL)
		return false
	})
}
