package run

import (
	"fmt"
	"testing"
	"time"

	"github.com/sortie/sortie/internal/plan"
)

func TestFold(t *testing.T) {
	now := time.Now()
	started := Attempt{{Kind: Started}, {Kind: "of a later version"}}
	ended := func(reason Reason, final bool) Attempt {
		return Attempt{{Kind: Started}, {Kind: Ended, Outcome: &Outcome{Reason: reason}, Final: final}}
	}
	status := func(phase Phase, reason Reason) Status {
		return Status{Phase: phase, Reason: reason}
	}
	submitted := &Receipt{Native: "7;east"}
	for name, c := range map[string]struct {
		record Record
		status Status
		want   string
	}{
		"a submit in flight":           {Record{Intent: &Intent{now}}, status(PhaseAbsent, ""), "preparing "},
		"a submit that never arrived":  {Record{Intent: &Intent{now.Add(-time.Hour)}}, status(PhaseAbsent, ""), "lost node-lost"},
		"could not ask, long after":    {Record{Intent: &Intent{now.Add(-time.Hour)}, Receipt: submitted}, Status{}, "queued "},
		"could not ask while it runs":  {Record{Receipt: submitted, Attempts: []Attempt{started}}, Status{}, "running "},
		"started since it was asked":   {Record{Receipt: submitted, Attempts: []Attempt{started}}, status(PhaseQueued, ""), "running "},
		"requeued behind its back":     {Record{Receipt: submitted, Attempts: []Attempt{started}}, Status{Phase: PhaseQueued, Requeues: 1}, "queued "},
		"between attempts":             {Record{Receipt: submitted, Attempts: []Attempt{ended(ReasonTimeLimit, false)}}, status(PhaseRunning, ""), "queued "},
		"COMPLETED without a result":   {Record{Receipt: submitted, Attempts: []Attempt{started}}, status(PhaseEnded, ""), "failed node-lost"},
		"ended before it ever ran":     {Record{Receipt: submitted}, status(PhaseEnded, ""), "failed setup-failed"},
		"forgotten without a result":   {Record{Receipt: submitted, Attempts: []Attempt{started}}, status(PhaseAbsent, ""), "lost node-lost"},
		"died between event and claim": {Record{Receipt: submitted, Attempts: []Attempt{ended(ReasonExited, true)}}, status(PhaseEnded, ReasonTimeLimit), "succeeded exited"},
		"TERM was the time limit":      {Record{Receipt: submitted, Attempts: []Attempt{ended(ReasonCancelled, false)}}, status(PhaseEnded, ReasonTimeLimit), "failed time-limit"},
		"cancelled, and not yet gone":  {Record{Receipt: submitted, Cancelled: true, Attempts: []Attempt{started}}, status(PhaseRunning, ""), "running "},
		"cancelled in the queue":       {Record{Receipt: submitted, Cancelled: true}, status(PhaseAbsent, ""), "cancelled cancelled"},
		"the result beats a verdict":   {Record{Receipt: submitted, Result: &Result{Outcome: Outcome{Reason: ReasonExited}}}, status(PhaseEnded, ReasonCancelled), "succeeded exited"},
	} {
		c.record.Plan = &plan.Plan{Roles: []plan.Role{{Nodes: 1}}, Resume: &plan.Resume{}}
		view, verdict := Fold(&c.record, c.status, now)
		if got := fmt.Sprint(view.State, " ", view.Reason); got != c.want {
			t.Errorf("%s: %s, want %s", name, got, c.want)
		}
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
