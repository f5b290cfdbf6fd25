package run_test

import (
	"testing"

	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
)

func TestSettleSaysWhichRunIsMeantOrWhyNoneWillDo(t *testing.T) {
	ranked := []run.TrialView{{Trial: 7, State: run.StoppedEarly, Value: new(0.5)}}
	for _, c := range []struct {
		earlier plan.Earlier
		state   run.State
		trials  []run.TrialView
		want    string
	}{
		{plan.Earlier{Run: "a"}, run.Succeeded, nil, "a"},
		{plan.Earlier{Run: "a"}, run.Lost, nil, "was lost"},
		{plan.Earlier{Run: "a", AnyEnd: true}, run.Lost, nil, "a"},
		{plan.Earlier{Run: "a.best"}, run.Succeeded, ranked, "a.7"},
		{plan.Earlier{Run: "a.best"}, run.Cancelled, ranked, "was cancelled"},
		{plan.Earlier{Run: "a.best", AnyEnd: true}, run.Failed, nil, "has no trial that ended well with a value"},
	} {
		settled := run.Settle(c.earlier, run.View{Summary: run.Summary{ID: "a", State: c.state}, Trials: c.trials})
		got := settled.Run
		if settled.Blocked != nil {
			got = settled.Blocked.BlockedBy.Fault
		}
		if got != c.want {
			t.Errorf("%+v that is %s gives %q, want %q", c.earlier, c.state, got, c.want)
		}
	}
}

func TestARunNeedsAnEarlierOneForAsLongAsItUsesIt(t *testing.T) {
	const sweep, ref = "1t6qtcwern5a", "1t6qtcwern5a.best"
	asInput := []plan.Role{{Needs: plan.Needs{Inputs: []plan.Input{{Name: "data", Data: plan.Data{Run: ref}}}}}}
	settled := map[string]*run.Settlement{ref: {Run: sweep + ".7"}}
	queued := &run.Receipt{Native: "1"}
	for name, c := range map[string]struct {
		plan   plan.Plan
		record run.Record
		want   bool
	}{
		"it waits":              {want: true},
		"it has waited":         {record: run.Record{Settled: settled}},
		"it copies":             {plan: plan.Plan{From: ref}, record: run.Record{Settled: settled}, want: true},
		"it has its copies":     {plan: plan.Plan{From: ref}, record: run.Record{Settled: settled, Receipt: queued}},
		"it reads an input":     {plan: plan.Plan{Roles: asInput}, record: run.Record{Settled: settled, Receipt: queued}, want: true},
		"it has read its input": {plan: plan.Plan{Roles: asInput}, record: run.Record{Settled: settled, Result: &run.Result{}}},
	} {
		c.plan.After = []plan.Earlier{{Run: ref}}
		c.record.Plan = &c.plan
		c.record.IsDeferred = true
		if got := c.record.Needs(sweep); got != c.want {
			t.Errorf("when %s, Needs is %v", name, got)
		}
	}
}
