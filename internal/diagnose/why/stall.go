package why

import (
	"cmp"

	"github.com/sortie/sortie/internal/diagnose"
	"github.com/sortie/sortie/internal/run"
)

// weighStall lets a stall explain a run that still hangs, or that hung until something ended it.
func (c Case) weighStall(d *diagnose.Diagnosis) {
	stall := c.View.Stall
	if stall == nil {
		return
	}
	switch c.View.Reason {
	case "", run.ReasonStalled, run.ReasonTimeLimit, run.ReasonCancelled:
	default:
		// The program's own error says more, unless it only tells that a rank has tired of waiting.
		if d.IsFirsthand() || d.Cause != diagnose.Unknown && d.Kind != diagnose.Symptom {
			return
		}
	}

	fix := "start with the process that is not where the others are; `sortie stacks " + c.View.ID + "` shows every stack"
	if c.Plan.Limits.Stall == 0 {
		fix += ". More time would not help; `limits: {stall: 30m}` ends a job that hangs"
	}
	*d = diagnose.Diagnosis{
		Cause:    "stalled",
		Summary:  cmp.Or(stall.Summary, "no process makes progress"),
		Fix:      fix,
		Harmless: d.Harmless,
		Evidence: []diagnose.Evidence{{Source: SourceResult, Text: c.View.Message}},
	}
}
