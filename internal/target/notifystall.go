package target

import (
	"context"
	"time"

	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store/secret"
	"github.com/sortie/sortie/internal/target/notice"
)

// stallWorthANotice is how long a stall lasts before someone is called away for it.
const stallWorthANotice = 10 * time.Minute

// notifyOfStall sends one notice for an attempt that hangs. After a failure it tries again at the run's next view.
func (a *agent) notifyOfStall(ctx context.Context, view run.View) {
	isStalled := view.State == run.Running && view.Stall != nil && time.Since(view.Stall.Since) >= stallWorthANotice
	if !isStalled || !a.plan.Notifies() {
		return
	}
	webhook, err := a.readWebhook(ctx, a.plan)
	if err != nil || webhook == "" {
		return
	}

	n, err := secret.Redact(secret.NewRedactor(a.plan), notice.Notice{
		Event:       notice.Stalled,
		Summary:     view.Summary,
		Cause:       notice.Stalled,
		Explanation: view.Stall.Summary,
		Fix:         "`sortie stacks " + view.ID + "` shows every stack, and `sortie cancel " + view.ID + "` frees its machines",
	})
	if err != nil || a.store.Create(ctx, a.folder.StallNotice(view.Attempt), nil) != nil {
		return
	}
	a.post(ctx, a.folder, webhook, n, agentPatience)
}
