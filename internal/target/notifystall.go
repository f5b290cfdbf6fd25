package target

import (
	"context"
	"time"

	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/secret"
	"github.com/sortie/sortie/internal/target/notice"
)

// stallWorthANotice is how long a stall lasts before someone is called away for it.
const stallWorthANotice = 10 * time.Minute

// NotifyOfStalls is for a leader whose run may have no agent to tell of a stall. It returns once ctx has ended.
func (s *Site) NotifyOfStalls(ctx context.Context, p *plan.Plan) {
	if p.Sweep != nil {
		return // Only its trials stall, and a sweep sends one notice.
	}
	record := &run.Record{Plan: p}
	for backoff.Sleep(ctx, 2*time.Minute) == nil {
		if record.Refresh(ctx, s.store) == nil {
			view, _ := run.Fold(record, run.Status{Phase: run.PhaseRunning}, time.Now())
			s.notifyOfStall(ctx, p, view)
		}
	}
}

// notifyOfStall sends one notice for an attempt that hangs. After a failure it tries again at the run's next view.
func (s *Site) notifyOfStall(ctx context.Context, p *plan.Plan, view run.View) {
	isStalled := view.State == run.Running && view.Stall != nil && time.Since(view.Stall.Since) >= stallWorthANotice
	if !isStalled || !p.Notifies() {
		return
	}
	folder := run.Folder(p.ID)
	claim := folder.StallNotice(view.Attempt)
	if isTold, _ := store.Exists(ctx, s.store, claim); isTold {
		return
	}
	webhook, err := s.readWebhook(ctx, p)
	if err != nil || webhook == "" {
		return
	}

	n, err := secret.Redact(secret.NewRedactor(p), notice.Notice{
		Event:       notice.Stalled,
		Summary:     view.Summary,
		Cause:       notice.Stalled,
		Explanation: view.Stall.Summary,
		Fix:         "`sortie stacks " + view.ID + "` shows every stack, and `sortie cancel " + view.ID + "` frees its machines",
	})
	if err != nil || s.store.Create(ctx, claim, nil) != nil {
		return
	}
	s.post(ctx, folder, webhook, n, shortPatience)
}
