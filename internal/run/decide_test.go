package run

import (
	"errors"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/sortie/sortie/internal/plan"
)

// endedWith returns an attempt that has ended, and has left the run open.
func endedWith(reason Reason, code int) Attempt {
	return Attempt{{Kind: Started}, {Kind: Ended, Outcome: &Outcome{Reason: reason, ExitCode: code}}}
}

var (
	success   = endedWith(ReasonExited, 0)
	crash     = endedWith(ReasonExited, 1)
	oom       = endedWith(ReasonOutOfMemory, ExitKilled)
	badSetup  = endedWith(ReasonSetupFailed, 1)
	timedOut  = endedWith(ReasonTimeLimit, ExitTimeLimit)
	preempted = endedWith(ReasonPreempted, ExitSortie)
	nodeLost  = endedWith(ReasonNodeLost, ExitSortie)
	termed    = endedWith(ReasonCancelled, ExitCancelled)
	vanished  = Attempt{{Kind: Started}}
	lastOfAll = Attempt{{Kind: Ended, Outcome: &Outcome{Reason: ReasonTimeLimit}, Final: true}}
)

func TestDecide(t *testing.T) {
	type attempts = []Attempt
	var (
		plain    = &plan.Plan{}
		retries  = &plan.Plan{Retries: 1}
		both     = &plan.Plan{Retries: 1, Resume: &plan.Resume{MaxAttempts: 3}}
		sweep    = &plan.Plan{Sweep: &plan.Sweep{}}
		requeued = &plan.Plan{Target: plan.Target{Traits: plan.Traits{Requeues: true}}}
		retried  = &plan.Plan{Retries: 1, Target: requeued.Target}
		inCloud  = &plan.Plan{Target: plan.Target{Traits: plan.Traits{PlatformStartsNodes: true}}}

		started = Facts{Occasion: JobStarted}
		ended   = Facts{Occasion: AttemptEnded}
		left    = Facts{Occasion: LeaderLeft}
		noStock = errors.New("no stock")
	)
	lost := func(machines ...LostMachine) Facts { return Facts{Occasion: MachinesLost, Lost: machines} }
	const over, needsResume = "the run is over", "with `resume: true` it would be replaced"

	for name, c := range map[string]struct {
		plan   *plan.Plan
		past   attempts
		facts  Facts
		action Action
		reason string
	}{
		"nothing is amiss":         {plain, nil, Facts{}, Continue, ""},
		"a cancel":                 {both, nil, Facts{Cancelled: true}, Cancel, over},
		"a cancel after a result":  {both, nil, Facts{Cancelled: true, Concluded: true}, AlreadyEnded, over},
		"a final attempt":          {both, attempts{lastOfAll}, started, AlreadyEnded, over},
		"the first start":          {plain, nil, started, Continue, ""},
		"restarted for a retry":    {retries, attempts{crash}, started, Continue, ""},
		"restarted to resume":      {both, attempts{preempted}, started, Continue, ""},
		"restarted unasked":        {plain, attempts{vanished}, started, End, ""},
		"restarted by site rule":   {requeued, attempts{preempted}, started, Continue, ""},
		"requeueable for retries":  {retried, attempts{preempted}, started, End, ""},
		"restarted too often":      {both, attempts{nil, nil, nil}, started, End, "that was the last of 3 attempts"},
		"success":                  {both, attempts{success}, ended, End, ""},
		"a failure":                {plain, attempts{crash}, ended, End, ""},
		"a retry":                  {retries, attempts{oom}, ended, Continue, ""},
		"a limit uses no retry":    {both, attempts{timedOut, vanished, crash}, ended, Continue, ""},
		"the retry is used":        {both, attempts{crash, timedOut, crash}, ended, End, "no retries are left"},
		"setup is not retried":     {both, attempts{badSetup}, ended, End, ""},
		"resuming is opt-in":       {retries, attempts{timedOut}, ended, End, ""},
		"a lost node resumes":      {both, attempts{nodeLost}, ended, Continue, ""},
		"TERM does not resume":     {both, attempts{termed}, ended, End, ""},
		"an eviction":              {plain, attempts{termed}, Facts{Occasion: AttemptEnded, Evicted: true}, AwaitPlatform, ""},
		"machines that never came": {both, attempts{nodeLost}, Facts{Occasion: AttemptEnded, NeverGathered: true}, End, ""},
		"the last attempt": {
			both, attempts{timedOut, crash, timedOut}, ended,
			End, "that was the last of 3 attempts (resume.max_attempts)",
		},
		"lost files end even an evicted run": {
			both, attempts{preempted}, Facts{Occasion: AttemptEnded, Evicted: true, Unsaved: []string{"disk full"}},
			End, "not all of its files and logs were saved: disk full",
		},
		"a trial cut off for good":    {plain, attempts{termed}, left, End, ""},
		"a trial that may repeat":     {retries, attempts{termed}, left, AwaitPlatform, ""},
		"a trial in the cloud":        {inCloud, attempts{termed}, left, AwaitPlatform, ""},
		"a trial with no outcome":     {plain, attempts{vanished}, left, AwaitPlatform, ""},
		"a machine with resume":       {both, nil, lost(LostMachine{Replaced: 1}), Continue, ""},
		"a machine without resume":    {retries, attempts{vanished}, lost(LostMachine{Spot: true}), End, needsResume},
		"a sweep that never began":    {sweep, nil, lost(LostMachine{}), End, needsResume},
		"a sweep preempted at once":   {sweep, nil, lost(LostMachine{}, LostMachine{Spot: true}), Continue, ""},
		"a sweep that is under way":   {sweep, nil, Facts{Occasion: MachinesLost, HasTrials: true}, Continue, ""},
		"a run that has lived enough": {both, nil, Facts{Occasion: MachinesLost, Expired: true}, End, "the run's time is up"},
		"a short shortage":            {both, nil, lost(LostMachine{Shortage: noStock, ShortFor: time.Minute}), Continue, ""},
		"a long shortage": {
			both, nil, lost(LostMachine{Shortage: noStock, ShortFor: time.Hour}),
			End, "for 30m, no stock",
		},
		"replaced too often": {
			both, nil, lost(LostMachine{}, LostMachine{Replaced: 2}),
			End, "it has been replaced 2 times (resume.max_attempts)",
		},
	} {
		action, reason := Decide(c.plan, c.past, c.facts)
		if action != c.action || reason != c.reason {
			t.Errorf("%s: action %d because %q, want %d because %q", name, action, reason, c.action, c.reason)
		}
	}
}

func TestARestartedJobExplainsItsLastAttempt(t *testing.T) {
	for _, c := range []struct {
		last Attempt
		want Outcome
	}{
		{vanished, Imposed(ReasonNodeLost, "its node was lost; no more")},
		{termed, Imposed(ReasonPreempted, "it was preempted; no more")},
		{timedOut, Imposed(ReasonTimeLimit, "no more")},
	} {
		if got := Interruption([]Attempt{crash, c.last}).With("no more").With(""); got != c.want {
			t.Errorf("got %+v, want %+v", got, c.want)
		}
	}
}

func randomPlan(random *rand.Rand) *plan.Plan {
	p := &plan.Plan{Retries: random.IntN(4)}
	p.Target.Traits.Requeues = random.IntN(2) == 0
	p.Target.Traits.PlatformStartsNodes = random.IntN(2) == 0
	if random.IntN(2) == 0 {
		p.Resume = &plan.Resume{MaxAttempts: 1 + random.IntN(5)}
	}
	if random.IntN(4) == 0 {
		p.Sweep = &plan.Sweep{}
	}
	return p
}

func randomAttempt(random *rand.Rand) Attempt {
	all := []Attempt{success, crash, crash, oom, badSetup, timedOut, timedOut, preempted, nodeLost, termed, vanished}
	return all[random.IntN(len(all))]
}

func TestNothingOutweighsACancelOrAnEnd(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 17))
	for range 5000 {
		p := randomPlan(random)
		var past []Attempt
		for range random.IntN(4) {
			past = append(past, randomAttempt(random))
		}
		facts := Facts{
			Occasion:      Occasion(random.IntN(int(MachinesLost) + 1)),
			HasTrials:     random.IntN(2) == 0,
			Evicted:       random.IntN(2) == 0,
			NeverGathered: random.IntN(2) == 0,
			Lost:          []LostMachine{{Spot: random.IntN(2) == 0, Replaced: random.IntN(6)}},
		}

		action, _ := Decide(p, past, facts)
		if facts.Occasion == MachinesLost && action == Continue && facts.Lost[0].Replaced+1 >= p.MaxAttempts() {
			t.Fatalf("a machine is replaced past its bound: %+v, %+v", p, facts)
		}

		cancelled := facts
		cancelled.Cancelled = true
		if action, _ := Decide(p, past, cancelled); action != Cancel {
			t.Fatalf("a cancel gives action %d: %+v, %+v", action, p, cancelled)
		}

		facts.Cancelled = random.IntN(2) == 0
		if action, _ := Decide(p, append(past, lastOfAll), facts); action != AlreadyEnded {
			t.Fatalf("a final attempt gives action %d: %+v, %+v", action, p, facts)
		}
		facts.Concluded = true
		if action, _ := Decide(p, past, facts); action != AlreadyEnded {
			t.Fatalf("a result gives action %d: %+v, %+v", action, p, facts)
		}
	}
}

// The platform here restarts the job whenever it can, so only Decide ends the run.
func TestARunStaysWithinItsBounds(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 17))
	for range 5000 {
		p := randomPlan(random)
		most := p.MostAttempts()
		if !p.MayRepeat() && p.Target.Traits.Requeues {
			most = plan.DefaultMaxAttempts
		}

		var past []Attempt
		failures := 0
		for action := Continue; action == Continue; {
			attempt := randomAttempt(random)
			past = append(past, attempt)
			if attempt.failedByItself() {
				failures++
			}
			if len(past) > most || failures > p.Retries+1 {
				t.Fatalf("%d attempts and %d failures for %+v with %+v", len(past), failures, p, p.Resume)
			}

			action = AwaitPlatform
			if outcome := attempt.Outcome(); outcome != nil {
				evicted := !outcome.IsOwnFailure() && random.IntN(2) == 0
				action, _ = Decide(p, past, Facts{Occasion: AttemptEnded, Evicted: evicted})
			}
			if action == AwaitPlatform {
				action, _ = Decide(p, past, Facts{Occasion: JobStarted})
			}
		}
	}
}
