package run

import (
	"fmt"
	"testing"
	"time"

	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/test/testenv"
)

func TestFold(t *testing.T) {
	now := time.Now()
	submitted := func(attempts ...Attempt) Record {
		return Record{Receipt: &Receipt{Native: "7;east"}, Attempts: attempts}
	}
	cancelled := func(r Record) Record {
		r.Cancelled = true
		return r
	}
	var (
		started   = submitted(Attempt{{Kind: Started}, {Kind: "of a later version"}})
		finished  = submitted(Attempt{{Kind: Started}, {Kind: Ended, Outcome: &Outcome{Reason: ReasonExited}, Final: true}})
		longAgo   = &Intent{now.Add(-time.Hour)}
		concluded = Record{Receipt: started.Receipt, Result: &Result{Outcome: Outcome{Reason: ReasonExited}}}

		running = Status{Phase: PhaseRunning}
		ended   = Status{Phase: PhaseEnded}
		absent  = Status{Phase: PhaseAbsent}
		atLimit = Status{Phase: PhaseEnded, Reason: ReasonTimeLimit}
	)
	for name, c := range map[string]struct {
		record Record
		status Status
		want   string
	}{
		"a submit in flight":           {Record{Intent: &Intent{now}}, absent, "preparing "},
		"a submit that never arrived":  {Record{Intent: longAgo}, absent, "lost node-lost"},
		"could not ask, long after":    {Record{Intent: longAgo, Receipt: started.Receipt}, Status{}, "queued "},
		"could not ask while it runs":  {started, Status{}, "running "},
		"started since it was asked":   {started, Status{Phase: PhaseQueued}, "running "},
		"requeued behind its back":     {started, Status{Phase: PhaseQueued, Requeues: 1}, "queued "},
		"between attempts":             {submitted(timedOut), running, "queued "},
		"COMPLETED without a result":   {started, ended, "failed node-lost"},
		"ended before it ever ran":     {submitted(), ended, "failed setup-failed"},
		"forgotten without a result":   {started, absent, "lost node-lost"},
		"died between event and claim": {finished, atLimit, "succeeded exited"},
		"TERM was the time limit":      {submitted(termed), atLimit, "failed time-limit"},
		"cancelled, and not yet gone":  {cancelled(started), running, "running "},
		"cancelled in the queue":       {cancelled(submitted()), absent, "cancelled cancelled"},
		"the result beats a verdict":   {concluded, Status{Phase: PhaseEnded, Reason: ReasonCancelled}, "succeeded exited"},
	} {
		c.record.Plan = &plan.Plan{Roles: []plan.Role{{Nodes: 1}}, Resume: &plan.Resume{}}
		view, verdict := Fold(&c.record, c.status, now)
		testenv.Equal(t, name, fmt.Sprint(view.State, " ", view.Reason), c.want)
		if (verdict != nil) != (view.State.Final() && c.record.Result == nil) {
			t.Errorf("%s: the verdict to record is %v", name, verdict)
		}
	}
}

func TestEventsAreReadByWholeLines(t *testing.T) {
	const whole = "{\"kind\":\"started\"}\n{\"ki\x00\n{\"kind\":\"step\"}\n"
	if events, used := parseEvents([]byte(whole + `{"kind":"en`)); len(events) != 2 || used != len(whole) {
		t.Error(events, used)
	}
}
