package leader

import (
	"testing"
	"time"

	kinds "github.com/sortie/sortie/internal/backend/all"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
)

func TestSchedule(t *testing.T) {
	const s, m, h = time.Second, time.Minute, time.Hour
	signal := func(grace time.Duration) *plan.Resume { return &plan.Resume{Signal: "USR1", Grace: grace} }
	for name, c := range map[string]struct {
		kind        string
		limit, left time.Duration
		resume      *plan.Resume
		want        schedule
	}{
		"local":                         {"local", h, 0, nil, schedule{0, h}},
		"Slurm keeps its own time":      {"slurm", h, 0, nil, schedule{}},
		"finer than Slurm's minutes":    {"slurm", 90 * s, 0, nil, schedule{0, 90 * s}},
		"time is left to save":          {"slurm", 3 * h, 3 * h, signal(0), schedule{3*h - 5*m, 3*h - 3*m}},
		"the lead scales to the limit":  {"slurm", 2 * m, 2 * m, signal(0), schedule{82500 * time.Millisecond, 110 * s}},
		"a grace over the site's limit": {"slurm", 0, 2 * m, signal(2 * m), schedule{11 * s, 110 * s}},
		"a bucket takes time to fill":   {"vertex", h, h + 10*m, nil, schedule{0, 55 * m}},
		"no signal is named":            {"ssh", h, 0, &plan.Resume{}, schedule{0, h}},
		"no limit":                      {"local", 0, 0, signal(0), schedule{}},
	} {
		if got := scheduleFor(&plan.Plan{Target: plan.Target{Traits: kinds.TraitsOf(plan.Target{Kind: c.kind})}, Time: c.limit, Resume: c.resume}, c.left); got != c.want {
			t.Errorf("%s: %v, want %v", name, got, c.want)
		}
	}
}

func TestRetriesAndResumesAreCountedApart(t *testing.T) {
	crash, limit := &run.Outcome{Reason: run.ReasonExited, ExitCode: 1}, &run.Outcome{Reason: run.ReasonTimeLimit, ExitCode: 124}
	both := &plan.Plan{Retries: 1, Resume: &plan.Resume{MaxAttempts: 4}}
	for name, c := range map[string]struct {
		plan     *plan.Plan
		outcomes []*run.Outcome
		want     bool
	}{
		"a limit does not use a retry": {both, []*run.Outcome{limit, nil, crash}, true},
		"the retry is used":            {both, []*run.Outcome{crash, limit, crash}, false},
		"the last attempt":             {both, []*run.Outcome{limit, crash, limit, limit}, false},
		"resuming is opt-in":           {&plan.Plan{Retries: 3}, []*run.Outcome{limit}, false},
		"setup is not retried":         {both, []*run.Outcome{{Reason: run.ReasonSetupFailed, ExitCode: 1}}, false},
		"success":                      {both, []*run.Outcome{{Reason: run.ReasonExited}}, false},
	} {
		last := len(c.outcomes) - 1
		if again, _ := goesOn(c.plan, c.outcomes[:last], *c.outcomes[last]); again != c.want {
			t.Errorf("%s: goes on is %v", name, again)
		}
	}

	preempted := []*run.Outcome{{Reason: run.ReasonPreempted}}
	if refusal(both, preempted) != nil || refusal(&plan.Plan{Retries: 1}, preempted) == nil || refusal(both, make([]*run.Outcome, 4)) == nil {
		t.Error("a job that the platform restarts must go on only with resume, and within its attempts")
	}
}
