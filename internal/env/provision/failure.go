package provision

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
)

// A toolError is a tool's failure, whose own words are in the log.
type toolError struct{ problem.Problem }

// toolFailure makes a toolError of err, unless that is nil.
func toolFailure(err error, id, doing, fix string) error {
	if err == nil {
		return nil
	}
	return toolError{problem.Errorf(id, "%s failed (%w)", doing, err).WithFix("%s", fix)}
}

var errorLine = text.Pattern(`(?i)\b(error|fatal|critical)\b|no solution found|not available|could not|cannot|not found`)

// explain adds to a tool's failure the line of its output that says why.
func explain(err error, log string) error {
	failure, ok := errors.AsType[toolError](err)
	if !ok {
		return err
	}

	// Only the last build's lines count, and its first complaint most, since what follows is usually a consequence.
	lines := text.LastLines(log[strings.LastIndex(log, "sortie: ")+1:], 40)
	at := slices.IndexFunc(lines, errorLine().MatchString)
	if at < 0 {
		at = max(0, len(lines)-1)
	}
	var said []string
	for _, line := range lines[at:min(len(lines), at+3)] {
		said = append(said, strings.TrimSpace(line))
	}
	failure.Message = fmt.Sprintf("%s: %.500s", failure.Message, strings.Join(said, " "))
	return failure.Problem
}

// Outcome returns how a run ends whose supplies could not be had.
func Outcome(err error) run.Outcome {
	p := problem.First(err)
	outcome := run.Imposed(run.ReasonSetupFailed, "%s; %s", strings.TrimRight(p.Message, "."), p.Fix)
	outcome.Cause = new(plan.Builder)
	return outcome
}
