package node

import (
	"context"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/sortie/sortie/internal/env/gpu"
	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/runner/link"
	"github.com/sortie/sortie/internal/runner/progress"
	"github.com/sortie/sortie/internal/store/secret"
)

// news notes that the job has printed something or logged a metric, which is progress with no need to look further.
type news struct{ hasCome atomic.Bool }

func (n *news) note() { n.hasCome.Store(true) }

// watchProgress starts to tell the leader whenever the node's processes make no progress.
func (n *node) watchProgress(ctx context.Context) {
	watcher := &progress.Watcher{
		Work:     n.folders.work,
		Children: n.childrenByPID,
		Traffic:  func(ctx context.Context) gpu.Traffic { return gpu.TrafficOf(ctx, n.env) },
		Redact:   secret.NewRedactor(n.Plan).Text,
	}
	n.watcher.Store(watcher)
	// Elsewhere the system tells too little, and a user's shell may rest for as long as it likes.
	if runtime.GOOS != "linux" || n.Plan.Interactive {
		return
	}
	// The node does not wait for this at its end, since reading a process that is stuck in the kernel can hang.
	go n.keepWatching(ctx, watcher)
}

func (n *node) keepWatching(ctx context.Context, watcher *progress.Watcher) {
	began := time.Now()
	pause := time.Second
	// This adds up pauses and does not read the clock, so that a job that was suspended has not been quiet for that long.
	var quiet time.Duration
	for backoff.Sleep(ctx, pause) == nil {
		lookBegan := time.Now()
		verdict := progress.Progress
		if n.news.hasCome.Swap(false) {
			watcher.Forget()
		} else {
			verdict = watcher.Look(ctx, pause)
		}

		if verdict != progress.Progress {
			quiet += pause
			n.conn.Send(link.Message{Kind: link.Quiet, Quiet: quiet, Blocked: verdict == progress.Blocked})
		} else if quiet > 0 {
			quiet = 0
			n.conn.Send(link.Message{Kind: link.Quiet})
		}

		// Looking grows rarer, and never takes more than a small part of one CPU.
		byAge := min(max(time.Since(began)/30, time.Second), 10*time.Second)
		byCost := min(200*time.Since(lookBegan), max(time.Since(began)/10, 5*time.Second), 5*time.Minute)
		pause = max(byAge, byCost)
	}
}

// childrenByPID says what each process that the node has started is in the job.
func (n *node) childrenByPID() map[int]*plan.Process {
	n.mu.Lock()
	defer n.mu.Unlock()
	children := map[int]*plan.Process{}
	for _, child := range n.started {
		children[child.PID] = n.workers[child]
	}
	return children
}

// sendStacks answers the leader's TakeStacks.
func (n *node) sendStacks() {
	answer := link.Message{Kind: link.TookStacks}
	if watcher := n.watcher.Load(); watcher != nil {
		answer.Stacks = watcher.Stacks()
	}
	n.conn.Send(answer)
}
