package target

import (
	"context"
	"errors"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/run"
)

// In the cloud a run can be over while its machines are not, and they store their logs on the
// way out. What they write into a deleted folder would stay, since gc takes it for a purged run's.

// leavingPatience bounds the wait for them. A runner leaves within seconds of TERM, but its TPU can be listed for minutes.
const leavingPatience = time.Minute

// Vacate frees an ended run's machines, and waits for any that may still write in its folder. It calls onWait before it waits.
func (s *Site) Vacate(ctx context.Context, id string, onWait func()) (err error) {
	if s.service == nil {
		return nil
	}
	if s.config.Traits.MachinesLinger { // Otherwise the platform ends the job by itself, and a cancel would hide how it went
		err = s.Release(ctx, id)
	}
	if record, readErr := s.runs.Record(ctx, id); readErr == nil && !hasEndedInOrder(record) {
		err = errors.Join(err, awaitGone(ctx, s.service, record.Key(), onWait))
	}
	return err
}

// hasEndedInOrder reports whether the result came after every node had left. A success does, unless it is a sweep's.
func hasEndedInOrder(r *run.Record) bool {
	return r.Result != nil && r.Result.ExitCode == 0 && r.Plan.Sweep == nil
}

// awaitGone waits, for a while, until a run has no machines.
func awaitGone(ctx context.Context, cloud backend.Service, k run.Key, onWait func()) error {
	left, err := cloud.HasMachines(ctx, k)
	if left {
		onWait()
	}
	pause := backoff.Backoff{Min: 250 * time.Millisecond, Max: 2 * time.Second}
	for deadline := time.Now().Add(leavingPatience); left && time.Now().Before(deadline) && pause.Wait(ctx) == nil; {
		left, err = cloud.HasMachines(ctx, k)
	}
	return err
}
