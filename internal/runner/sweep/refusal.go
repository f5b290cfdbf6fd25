package sweep

import (
	"context"
	"strings"

	"github.com/sortie/sortie/internal/diagnose"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store/journal"
)

// refusalBytes is how much of a log's end is searched for a program's complaint about its command line.
const refusalBytes = 256 << 10

// diedOfArguments reports whether the trial's program has refused its command line.
func (t *tracker) diedOfArguments(ctx context.Context, outcome run.Outcome) bool {
	if outcome.Reason != run.ReasonExited || outcome.ExitCode == 0 || outcome.Cause == nil {
		return false
	}
	// Whatever cannot be read shows nothing, and the sweep goes on.
	record, err := run.Read(ctx, t.Store, string(t.folder))
	if err != nil {
		return false
	}
	log := journal.Tail(ctx, t.Store, t.folder.Log(len(record.Attempts), *outcome.Cause), refusalBytes)
	reading, _ := diagnose.NewBook(nil).Read(outcome.Cause.String(), strings.NewReader(log))
	return diagnose.Judge(diagnose.Failed, reading).Cause == "bad-arguments"
}
