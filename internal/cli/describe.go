package cli

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
)

// announceEnd says how a run ended.
func announceEnd(con *console, view run.View) {
	con.Say("run %s %s", view.ID, describeState(view.Summary))
}

// announceLastLines shows the end of the log that explains how a run ended.
func announceLastLines(con *console, view run.View) {
	if len(view.LastLines) == 0 {
		return
	}
	con.Say("%s:", lastLinesTitle(view))
	for _, line := range view.LastLines {
		con.Say("  %s", line)
	}
}

// warnOfRun prints the warnings that a run has recorded.
func warnOfRun(con *console, warnings []string) {
	for _, warning := range warnings {
		con.Warn(problem.Warnf(problem.Run, "%s", warning))
	}
}

func isOneProcess(view run.View) bool { return len(view.Roles) == 1 && view.Roles[0].Processes <= 1 }

func lastLinesTitle(view run.View) string {
	if view.Cause != nil && !isOneProcess(view) {
		return "last lines of " + view.Cause.String()
	}
	return "last lines of output"
}

// describeState gives, for example, "failed after 7m: exited with 1".
func describeState(s run.Summary) string {
	description := string(s.State)
	if s.Started != nil && s.Ended != nil {
		description += " after " + units.Duration(s.Ended.Sub(*s.Started))
	}
	if s.Attempt > 1 {
		description += fmt.Sprintf(" (attempt %d)", s.Attempt)
	}
	if s.Reason == run.ReasonSetupFailed {
		description += " in setup"
	}
	if s.Message != "" && s.Message != string(s.State) {
		description += ": " + s.Message
	}
	return description
}

// describeTrial gives, for example, "trial 3 succeeded: loss 0.12 (lr=0.01)".
func describeTrial(sweep *plan.Sweep, trial run.TrialView) string {
	var details []string
	if trial.Value != nil {
		details = append(details, sweep.Metric+" "+shortNumber(*trial.Value))
	}
	if trial.Message != "" && trial.Message != string(trial.State) {
		details = append(details, trial.Message)
	}
	description := fmt.Sprintf("trial %d %s", trial.Trial, trial.State)
	if details != nil {
		description += ": " + strings.Join(details, "; ")
	}

	return description + " (" + run.DescribeParams(sweep, trial.Params) + ")"
}

func shortNumber(value float64) string { return strconv.FormatFloat(value, 'g', 5, 64) }

// hostsOf lists a run's hosts, each once.
func hostsOf(view run.View) []string {
	var hosts []string
	for _, role := range view.Roles {
		for _, host := range role.Hosts {
			if !slices.Contains(hosts, host) {
				hosts = append(hosts, host)
			}
		}
	}
	return hosts
}

// printSummaries prints, for --json, the one run that was named or a list of several.
func printSummaries(con *console, runs []*client.Run, views map[string]run.View) error {
	summaries := make([]run.Summary, len(runs))
	for i, r := range runs {
		summaries[i] = r.Entry.Run
		if view, isSeen := views[r.ID()]; isSeen {
			summaries[i] = view.Summary
		}
	}
	if len(summaries) == 1 {
		return con.printIfJSON(summaries[0])
	}
	return con.printIfJSON(summaries)
}
