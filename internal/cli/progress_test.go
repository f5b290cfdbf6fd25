package cli

import (
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/client/clienttest"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
)

func TestWhatPrecedesTheFirstViewIsNewsOnlyToWhoeverSubmitted(t *testing.T) {
	for want, view := range map[string]run.View{
		"trial 1 succeeded": {Sweep: &plan.Sweep{}, Trials: []run.TrialView{{Trial: 1, State: run.Succeeded}}},
		"attempt 1 ended":   {Summary: run.Summary{Attempt: 2}, Timeline: []run.Step{{Attempt: 1, Name: run.StepEnded}}},
	} {
		for _, isFromStart := range []bool{true, false} {
			var said strings.Builder
			progress := &progressPrinter{console: newConsole(nil, &said, &said), isFromStart: isFromStart}
			progress.update(view)
			if strings.Contains(said.String(), want) != isFromStart {
				t.Errorf("with isFromStart %v it said %q", isFromStart, said.String())
			}
		}
	}
}

func TestProgressIsSaidOnce(t *testing.T) {
	queued := run.View{Summary: run.Summary{State: run.Queued, Message: "Priority"}, Warnings: []string{"slow disk"}}
	running := run.View{
		Summary:  run.Summary{State: run.Running, Target: "cedar"},
		Warnings: queued.Warnings,
		Roles:    []run.RoleView{{Nodes: 1, Arrived: 1, Hosts: []string{"node7"}}},
	}
	var said strings.Builder
	progress := &progressPrinter{console: newConsole(nil, &said, &said)}
	for _, view := range []run.View{queued, queued, running, running} {
		progress.update(view)
	}
	clienttest.Equal(t, "what it said", said.String(),
		"warning: slow disk\nsortie: queued: Priority\nsortie: running on node7\n")
}
