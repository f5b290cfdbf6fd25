package target

import (
	"context"
	"time"

	"github.com/sortie/sortie/internal/backoff"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
)

// In the cloud a run can be over while its machines are not, and they store their logs on the
// way out. What they write into a deleted folder would stay, since gc takes it for a purged run's.

// leavingPatience is twice what Google gives a runner after TERM. A machine that is listed for longer has none left.
const leavingPatience = time.Minute

// Vacate readies an ended run's folder for deletion. It frees the run's machines and, after a call to waiting, outlasts those that may still write.
func (t *Cloud) Vacate(ctx context.Context, id string, waiting func()) error {
	record, readErr := run.Read(ctx, t.store, id)
	if readErr == nil && mayStillWrite(record) {
		if err := t.backend.Release(ctx, record.Key()); err != nil {
			return err
		}
		outlast(ctx, t.platform, record, waiting)
	} else if t.config.Kind == plan.GCE { // Vertex ends the job by itself, and a cancel would hide its success
		return t.Release(ctx, id)
	}
	return nil
}

// mayStillWrite is false if no runner has begun, or if the result came after every node had left, as a lone job's success does.
func mayStillWrite(r *run.Record) bool {
	return r.Owner != nil && (r.Result == nil || r.Result.ExitCode != 0 || r.Plan.Sweep != nil)
}

// outlast waits, for a while, until the machines of a run that has been released are gone.
func outlast(ctx context.Context, cloud platform, r *run.Record, waiting func()) {
	areGone := func() bool {
		left, err := cloud.HasMachines(ctx, r.Key())
		return !left || err != nil
	}
	if !areGone() {
		waiting()
		backoff.Until(ctx, leavingPatience, func() bool { return backoff.Sleep(ctx, 500*time.Millisecond) == nil && areGone() })
	}
}
