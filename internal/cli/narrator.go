package cli

import (
	"cmp"
	"slices"

	"github.com/sortie/sortie/internal/client/config"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/run"
)

// A narrator says what is new in each view of a run.
type narrator struct {
	*console
	// fromStart is set if this command submitted the run, so that all of the first view is news.
	fromStart bool
	said      string
	// warnings and steps count those already gone through.
	warnings, steps int
	// trials holds those whose end has been told, or came before this command began.
	trials map[int]bool
}

func (n *narrator) tell(v run.View) {
	for ; n.warnings < len(v.Warnings); n.warnings++ {
		n.Warn(problem.Warnf(problem.Run, "%s", v.Warnings[n.warnings]))
	}
	if n.said == "" && v.Attempt > 1 && !n.fromStart { // what came before this command began is for `status`
		n.steps = len(v.Timeline)
	}
	for ; n.steps < len(v.Timeline); n.steps++ {
		if step := v.Timeline[n.steps]; step.Name == run.StepEnded {
			n.Say("attempt %d ended: %s", step.Attempt, step.Detail)
		}
	}
	n.tellTrials(v)
	news := string(v.State)
	switch hosts := hostsOf(v); {
	case v.State == run.Queued && v.Message != "":
		news += ": " + v.Message
	case v.State == run.Running && hosts != nil && v.Target != config.LocalName && !slices.ContainsFunc(v.Roles, func(r run.RoleView) bool { return r.Arrived < r.Nodes }):
		news += " on " + text.Some(hosts, 4)
	default:
		n.said = cmp.Or(n.said, news)
		return
	}
	if news != n.said {
		n.said = news
		n.Say("%s", news)
	}
}

func (n *narrator) tellTrials(v run.View) {
	isFirst := n.trials == nil
	if isFirst {
		n.trials = map[int]bool{}
	}
	for _, t := range slices.SortedFunc(slices.Values(v.Trials), func(a, b run.TrialView) int { return a.Trial - b.Trial }) {
		if t.State == run.Running || n.trials[t.Trial] {
			continue
		}
		if n.trials[t.Trial] = true; !isFirst || n.fromStart {
			n.Say("%s", describeTrial(v.Sweep, t))
		}
	}
}

func hostsOf(v run.View) (hosts []string) {
	for _, role := range v.Roles {
		for _, host := range role.Hosts {
			if !slices.Contains(hosts, host) {
				hosts = append(hosts, host)
			}
		}
	}
	return hosts
}
