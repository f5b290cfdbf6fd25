package hold

import (
	"context"
	"time"

	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store/workspace"
)

// spareDelay leaves the machine to a guest that is starting, before the spare that it has taken is replaced.
const spareDelay = time.Second

// keepSpare unpacks the hold's own code for its first guest, and each guest's for the next, until ctx ends.
func (h *Host) keepSpare(ctx context.Context) {
	spare := workspace.Spare{Store: h.store, Root: h.folder.Spare()}
	code := h.plan.Snapshot
	for {
		if err := spare.Make(ctx, code); err != nil && ctx.Err() == nil {
			warn("the next run will have to unpack all of its code: %v", err)
		}
		select {
		case code = <-h.codeToSpare:
		case <-ctx.Done():
			return
		}
	}
}

// replaceSpare has a guest's code unpacked for the next guest, unless the spare is still there.
func (h *Host) replaceSpare(ctx context.Context, id string) {
	if p, err := run.ReadPlan(ctx, h.store, id); err == nil {
		offer(h.codeToSpare, p.Snapshot)
	}
}
