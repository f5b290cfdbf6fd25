package experiments

import (
	"context"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/diagnose"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store/secret"
)

// Details are the parts of a row that only the run's target knows. Those of a sweep are its best setting's.
type Details struct {
	Parameters map[string]string `json:"parameters,omitempty"`
	// Metrics has each one's last value, or nil if that is not a number.
	Metrics map[string]*float64 `json:"metrics,omitempty"`
	// Cause and Explanation say why the run has failed.
	Cause       string `json:"cause,omitempty"`
	Explanation string `json:"explanation,omitempty"`
	IsStalled   bool   `json:"stalled,omitempty"`
	IsHold      bool   `json:"hold,omitempty"`
	// In is the id of the hold that the run is a guest of.
	In string `json:"in,omitempty"`
}

func readDetails(ctx context.Context, r *client.Run, view run.View) (Details, error) {
	shown := r
	if best := view.Best(); best > 0 {
		shown = r.Trial(best)
	}
	stored, err := shown.Load(ctx)
	if err != nil {
		return Details{}, err
	}
	// Masking is slow, and only the roles have parameters.
	roles, err := secret.Redact(secret.NewRedactor(stored.Plan), stored.Plan.Roles)
	if err != nil {
		return Details{}, err
	}
	details := Details{
		Parameters: Parameters(&plan.Plan{Roles: roles}),
		IsStalled:  view.Stall != nil && view.State == run.Running,
		IsHold:     stored.Plan.Hold != nil,
		In:         view.In,
	}
	if len(view.BestTrials()) > 1 {
		details.Parameters = WithoutSeeds(details.Parameters)
	}
	details.Metrics, err = run.LastValues(ctx, stored.Target.Store(), view, nil)
	if err != nil || (view.State != run.Failed && view.State != run.Lost) {
		return details, err
	}

	verdict, err := r.Why(ctx, view)
	if verdict.Cause != diagnose.None {
		details.Cause = verdict.Cause
		details.Explanation = verdict.Summary
	}
	return details, err
}
