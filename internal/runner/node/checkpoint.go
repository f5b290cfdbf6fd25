package node

import (
	"context"
	"os"
	"slices"
	"time"

	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/runner/link"
)

// A notice is the resume signal as one of the role's processes got it.
type notice struct {
	process.Notice
	child *process.Child
}

// hasSaved reports whether the process has done all that it may do after the signal.
func (n notice) hasSaved() bool { return n.IsPaused() || hasEnded(n.child) }

// warn sends the resume signal, once, and returns how many processes got it.
func (n *node) warn() (sent int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.warned || n.Plan.Resume == nil || n.Plan.Resume.Signal == "" {
		return 0
	}
	n.warned = true

	signal := process.SignalNumber(n.Plan.Resume.Signal)
	for _, child := range n.programs {
		told := notice{Notice: process.Notify(signal, child), child: child}
		n.notices = append(n.notices, told)
		sent += told.Sent
	}
	return sent
}

func (n *node) sentNotices() []notice {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.notices
}

// reportPauses tells the leader of each script whose program has exited after the signal, and whose later lines wait.
func (n *node) reportPauses(ctx context.Context) {
	pending := slices.Clone(n.sentNotices())
	for len(pending) > 0 && backoff.Sleep(ctx, 50*time.Millisecond) == nil {
		pending = slices.DeleteFunc(pending, func(told notice) bool {
			if hasEnded(told.child) {
				return true
			}
			if !told.IsPaused() {
				return false
			}
			n.reportFinished()
			n.conn.Send(link.Message{Kind: link.Paused})
			return true
		})
	}
}

// reportFinished tells the leader if the job has created $SORTIE_FINISHED.
func (n *node) reportFinished() {
	if _, err := os.Lstat(n.folders.finished()); err == nil {
		n.conn.Send(link.Message{Kind: link.Finished})
	}
}

// awaitCheckpoints waits for the processes that got the signal.
func (n *node) awaitCheckpoints(ctx context.Context, patience time.Duration) {
	backoff.Until(ctx, patience, func() bool {
		return !slices.ContainsFunc(n.sentNotices(), func(told notice) bool { return !told.hasSaved() })
	})
}

// withoutSaved leaves out the processes whose programs have exited after the signal.
// It is no fault of theirs that their scripts are then ended.
func (n *node) withoutSaved(programs []*process.Child) []*process.Child {
	return slices.DeleteFunc(slices.Clone(programs), func(child *process.Child) bool {
		return slices.ContainsFunc(n.sentNotices(), func(told notice) bool {
			return told.child == child && told.IsPaused()
		})
	})
}

// continueScripts lets the scripts that were held at the signal go on.
func (n *node) continueScripts() {
	for _, told := range n.sentNotices() {
		told.Resume()
	}
}

// endScripts ends the scripts that were held at the signal.
func (n *node) endScripts() {
	for _, told := range n.sentNotices() {
		told.Terminate()
	}
}
