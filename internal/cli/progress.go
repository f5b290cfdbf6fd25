package cli

import (
	"cmp"
	"slices"

	"github.com/sortie/sortie/internal/client/config"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/run"
)

// A progressPrinter says what is new in each view of a run.
type progressPrinter struct {
	console *console
	// isFromStart is set if this command submitted the run, so that all of the first view is news.
	isFromStart bool

	// hasSeenView is set after the first view.
	hasSeenView bool
	// lastState is the line that was last printed of where the run stands.
	lastState string
	// seenWarnings and seenSteps count those that have been gone through.
	seenWarnings int
	seenSteps    int
	// endedTrials holds those whose end has been printed, or came before this command began.
	endedTrials map[int]bool
}

func (p *progressPrinter) update(view run.View) {
	// What came before this command began is for `status` to show.
	isHistory := !p.hasSeenView && !p.isFromStart
	p.hasSeenView = true

	if len(view.Warnings) > p.seenWarnings {
		warnOfRun(p.console, view.Warnings[p.seenWarnings:])
		p.seenWarnings = len(view.Warnings)
	}
	if isHistory && view.Attempt > 1 {
		p.seenSteps = len(view.Timeline)
	}
	p.printEndedAttempts(view)
	for _, trial := range p.takeEndedTrials(view) {
		if !isHistory {
			p.console.Say("%s", describeTrial(view.Sweep, trial))
		}
	}

	state := describeProgress(view)
	if state != "" && state != p.lastState {
		p.lastState = state
		p.console.Say("%s", state)
	}
}

func (p *progressPrinter) printEndedAttempts(view run.View) {
	for ; p.seenSteps < len(view.Timeline); p.seenSteps++ {
		step := view.Timeline[p.seenSteps]
		if step.Name == run.StepEnded {
			p.console.Say("attempt %d ended: %s", step.Attempt, step.Detail)
		}
	}
}

// takeEndedTrials returns, in their order, the trials that have ended since the last view.
func (p *progressPrinter) takeEndedTrials(view run.View) []run.TrialView {
	if p.endedTrials == nil {
		p.endedTrials = map[int]bool{}
	}
	var ended []run.TrialView
	for _, trial := range view.Trials {
		if trial.State != run.Running && !p.endedTrials[trial.Trial] {
			p.endedTrials[trial.Trial] = true
			ended = append(ended, trial)
		}
	}
	slices.SortFunc(ended, func(a, b run.TrialView) int { return cmp.Compare(a.Trial, b.Trial) })
	return ended
}

// describeProgress says why a run waits, or where it runs or hangs. It returns "" if there is nothing of that to say.
func describeProgress(view run.View) string {
	if view.State == run.Queued && view.Message != "" {
		return string(view.State) + ": " + view.Message
	}
	if view.State == run.Running && view.Stall != nil {
		return "no progress: " + view.Stall.Summary
	}
	hosts := hostsOf(view)
	lacksNodes := slices.ContainsFunc(view.Roles, func(role run.RoleView) bool { return role.Arrived < role.Nodes })
	if view.State == run.Running && hosts != nil && view.Target != config.LocalName && !lacksNodes {
		return string(view.State) + " on " + text.Some(hosts, 4)
	}
	return ""
}
