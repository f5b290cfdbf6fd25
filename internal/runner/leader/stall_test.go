package leader

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/runner/link"
	"github.com/sortie/sortie/test/testenv"
)

// keepQuiet reports no progress at each second of a time, and gives its stacks when it is asked.
func (n *fakeNode) keepQuiet(total time.Duration, isBlocked bool) {
	for quiet := time.Second; quiet <= total && n.stop == nil; quiet += time.Second {
		time.Sleep(time.Second)
		n.send(link.Message{Kind: link.Quiet, Quiet: quiet, Blocked: isBlocked})
		n.serveOrders()
	}
}

func (n *fakeNode) serveOrders() {
	for len(n.orders) > 0 {
		switch order := <-n.orders; order.Kind {
		case link.Stop:
			n.stop = &order
		case link.TakeStacks:
			member := run.StackMember{Process: plan.Process{Role: "main", Index: n.Number}}
			group := run.StackGroup{Members: []run.StackMember{member}, Text: "train.py:8\n", Place: "train.py:8"}
			n.send(link.Message{Kind: link.TookStacks, Stacks: []run.StackGroup{group}})
		}
	}
}

func TestWhenAStallIsRecorded(t *testing.T) {
	for name, c := range map[string]struct {
		quiet     [2]time.Duration
		isBlocked bool
		want      int
	}{
		"both nodes wait for each other": {[2]time.Duration{time.Minute, time.Minute}, true, 1},
		"one node is at work":            {[2]time.Duration{time.Minute, 0}, true, 0},
		"idle for a while":               {[2]time.Duration{9 * time.Minute, 9 * time.Minute}, false, 0},
		"idle for long":                  {[2]time.Duration{11 * time.Minute, 11 * time.Minute}, false, 1},
	} {
		inBubble(t, name, func(t *testing.T) {
			r := newRun(t, host, role("main", 2, 1))
			r.lead(func(n *fakeNode) {
				n.start()
				n.keepQuiet(c.quiet[n.Number], c.isBlocked)
				time.Sleep(c.quiet[0] - c.quiet[n.Number])
				n.exit(0, 0)
			})

			testenv.Equal(t, "stalls", r.count(run.Stalled), c.want)
			testenv.Equal(t, "the exit code", r.record().Result.ExitCode, 0)
		})
	}
}

func TestEachFalseAlarmDoublesThePatience(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRun(t, host)
		r.lead(func(n *fakeNode) {
			n.start()
			for range 5 {
				n.keepQuiet(30*time.Second, true)
				n.send(link.Message{Kind: link.Quiet})
			}
			n.exit(0, 0)
		})

		testenv.Equal(t, "stalls", r.count(run.Stalled), 2)
		testenv.Equal(t, "their ends", r.count(run.Progressed), 2)
	})
}

func TestStallLimitEndsTheAttemptAndKeepsItsStacks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRun(t, host)
		r.plan.Limits.Stall = time.Minute
		r.lead(func(n *fakeNode) {
			n.start()
			n.keepQuiet(time.Hour, false)
		})

		testenv.Equal(t, "the reason", r.record().Result.Reason, run.ReasonStalled)
		testenv.Equal(t, "the summary", r.events(run.Stalled)[0].Text, "main/0 is at train.py:8")
		testenv.Equal(t, "the stacks are kept", r.has(r.folder.Stacks(1)), true)
	})
}
