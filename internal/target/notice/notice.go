// Package notice words what has happened to a run, and posts it to a webhook.
//
// One body suits Slack, Discord, ntfy and a program of the user's own, since each reads its own fields.
package notice

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/run"
)

// The events that a notice tells of.
const (
	Ended = "ended"
	// Stalled is for a run that goes on, and makes no progress.
	Stalled = "stalled"
)

// A Notice tells of one run. Its JSON is a public format.
type Notice struct {
	// Event says why it is sent.
	Event string `json:"event"`
	run.Summary
	// Cause, Explanation and Fix are those of `sortie why`.
	Cause       string `json:"cause,omitempty"`
	Explanation string `json:"summary,omitempty"`
	Fix         string `json:"fix,omitempty"`
	// Metrics has the last value of each.
	Metrics map[string]float64 `json:"metrics,omitempty"`
	// Chain has the other runs that this notice stands for. One that has not ended will not start.
	Chain []run.Summary `json:"chain,omitempty"`
}

const (
	shownMetrics = 8
	shownRuns    = 8
	// longestText is in bytes. Discord takes 2000 characters, and ntfy 4096 bytes.
	longestText = 1900
)

// Title gives, for example, "train failed on cedar".
func (n Notice) Title() string {
	state := string(n.State)
	if n.Event == Stalled {
		state = Stalled
	}
	return fmt.Sprintf("%s %s on %s", n.Name, state, n.Target)
}

// Text is the whole notice, for a person.
func (n Notice) Text() string {
	lines := []string{describe(n.Summary, " on "+n.Target)}
	if n.Cause != "" {
		lines = append(lines, fmt.Sprintf("cause: %s: %.500s", n.Cause, n.Explanation))
	}
	if n.Fix != "" {
		lines = append(lines, fmt.Sprintf("fix: %.500s", n.Fix))
	}
	if len(n.Metrics) > 0 {
		lines = append(lines, "last metrics: "+describeMetrics(n.Metrics))
	}
	lines = append(lines, describeChain(n.Chain)...)

	for i, line := range lines {
		lines[i] = text.Printable(line)
	}
	whole := strings.Join(lines, "\n")
	if len(whole) > longestText {
		return strings.ToValidUTF8(whole[:longestText], "") + "…"
	}
	return whole
}

// describe gives, for example, "train (1t6qtcwern5m) failed on cedar after 7m: exited with 1".
func describe(s run.Summary, where string) string {
	description := fmt.Sprintf("%s (%s) %s%s", s.Name, s.ID, s.State, where)
	if s.Started != nil && s.Ended != nil {
		description += " after " + units.Duration(s.Ended.Sub(*s.Started))
	}
	if s.Attempt > 1 {
		description += fmt.Sprintf(" (attempt %d)", s.Attempt)
	}
	if s.Message != "" && s.Message != string(s.State) {
		description += fmt.Sprintf(": %.400s", s.Message)
	}
	return description
}

func describeMetrics(metrics map[string]float64) string {
	var values []string
	for _, name := range slices.Sorted(maps.Keys(metrics)) {
		values = append(values, fmt.Sprintf("%s %.6g", name, metrics[name]))
	}
	return text.Some(values, shownMetrics)
}

// describeChain gives each run a line. If there are many, it counts them by state.
func describeChain(chain []run.Summary) []string {
	var lines []string
	counts := map[string]int{}
	for _, other := range chain {
		state := string(other.State)
		if other.Started == nil && (other.State == run.Cancelled || !other.State.Final()) {
			state = "not started"
		}
		counts[state]++
		lines = append(lines, fmt.Sprintf("also: %s (%s) %s", other.Name, other.ID, state))
	}
	if len(lines) <= shownRuns {
		return lines
	}

	var parts []string
	for _, state := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprintf("%d %s", counts[state], state))
	}
	return []string{fmt.Sprintf("also %s: %s", text.Count(len(chain), "run"), strings.Join(parts, ", "))}
}
