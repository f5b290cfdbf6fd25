package process

import (
	"context"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/sortie/sortie/internal/lib/backoff"
)

// Marked finds this user's processes that have a variable which starts with mark, and all below them.
// It is for those whose runner is gone. This process and those above it are left out.
func Marked(mark string) []Identity {
	w := walk{children: wholeFamily(), seen: selfAndAncestors()}
	for _, p := range table() {
		if hasVariable(p.pid, mark) {
			w.visit(p)
		}
	}
	var found []Identity
	for _, p := range w.live {
		found = append(found, p.identity())
	}
	return found
}

func selfAndAncestors() map[int]bool {
	pids := map[int]bool{}
	p, ok := lookup(os.Getpid())
	for ok && !pids[p.pid] {
		pids[p.pid] = true
		p, ok = lookup(p.parent)
	}
	return pids
}

// hasVariable reports whether one of a process's NAME=value pairs starts with prefix.
func hasVariable(pid int, prefix string) bool {
	return strings.Contains("\x00"+string(environment(pid)), "\x00"+prefix)
}

// StopMarked ends what Marked finds: TERM, then KILL for those that outlast the grace.
func StopMarked(ctx context.Context, mark string, grace time.Duration) {
	first := Marked(mark)
	known := slices.Clone(first)
	for _, id := range known {
		_ = id.Terminate() // KILL follows if this has failed.
	}
	backoff.Until(ctx, grace, func() bool { return !slices.ContainsFunc(known, Identity.Alive) })
	backoff.Until(ctx, 5*time.Second, func() bool {
		// One may have forked meanwhile.
		known = append(known, Marked(mark)...)
		known = slices.DeleteFunc(known, func(id Identity) bool { return !id.Alive() })
		for _, id := range known {
			_ = kill(id.PID, syscall.SIGKILL)
		}
		return len(known) == 0
	})
	// They stay in `ps` until the system has reaped them, which a container's first process may be slow to do.
	backoff.Until(ctx, 3*time.Second, func() bool { return !slices.ContainsFunc(first, Identity.isListed) })
}
