package leader

import (
	"context"
	"sync"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/runner/link"
)

// watchForPreemption lets a run that can resume use the time for which a preemption is announced ahead.
// stop returns once the watch has ended, and must not be called before the inbox is closed.
func (a *attempt) watchForPreemption() (stop func()) {
	platform, mayAnnounce := a.Allocation.(backend.Forewarner)
	if !mayAnnounce || a.Plan.Resume == nil {
		return func() {}
	}

	ctx, cancel := context.WithCancel(a.evicted)
	var watch sync.WaitGroup
	watch.Go(func() {
		if !platform.AwaitPreemption(ctx) {
			return
		}
		left := a.EvictionGrace
		if end, err := a.Allocation.End(ctx); err == nil && !end.IsZero() {
			left = max(time.Until(end), time.Second)
		}
		a.inbox.post(func() { a.yieldWithin(left) })
	})
	return func() {
		cancel()
		watch.Wait()
	}
}

// yieldWithin ends the attempt early enough for the job to be requeued before the platform kills it.
func (a *attempt) yieldWithin(left time.Duration) {
	if a.isSettled() {
		return
	}
	a.ending.wasForewarned = true
	outcome := stoppedByPlatform(run.ReasonPreempted)
	reserve := min(left/4, 2*link.StopGrace)

	// Without a resume signal, TERM is the job's notice.
	if a.phase != running || a.Plan.Resume.Signal == "" {
		a.settleWith(outcome, link.Message{Kind: link.Stop, Grace: left - reserve})
		return
	}
	a.warnNodes()
	a.inbox.postAfter(left-reserve, func() {
		a.settleWith(outcome, link.Message{Kind: link.Stop, Grace: reserve / 2})
	})
}
