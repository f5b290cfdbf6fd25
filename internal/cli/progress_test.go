package cli

import (
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
)

func TestWhatPrecedesTheFirstViewIsNewsOnlyToWhoeverSubmitted(t *testing.T) {
	for want, view := range map[string]run.View{
		"trial 1 succeeded": {Sweep: &plan.Sweep{}, Trials: []run.TrialView{{Trial: 1, State: run.Succeeded}}},
		"attempt 1 ended":   {Summary: run.Summary{Attempt: 2}, Timeline: []run.Step{{Attempt: 1, Name: run.StepEnded}}},
	} {
		for _, fromStart := range []bool{true, false} {
			var said strings.Builder
			(&progressPrinter{console: newConsole(nil, &said, &said), isFromStart: fromStart}).update(view)
			if strings.Contains(said.String(), want) != fromStart {
				t.Errorf("with fromStart %v it said %q", fromStart, said.String())
			}
		}
	}
}
