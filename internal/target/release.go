package target

import (
	"context"
	"errors"
	"time"

	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/run"
)

// In the cloud a run can be over while its machines are not, and they store their logs on the
// way out. What they write into a deleted folder would stay, since gc takes it for a purged run's.

// leavingTimeout bounds the wait for them. A runner leaves within
// seconds of TERM, but its TPU can be listed for minutes.
const leavingTimeout = time.Minute

// Release frees all that a run is billed for.
func (s *Site) Release(ctx context.Context, id string) error {
	return s.backend.Release(ctx, run.Key{Run: id})
}

// ReleaseAndWait comes before an ended run's folder is deleted. It frees the run's machines,
// and waits for any that may still write there. It calls onWait before it waits.
func (s *Site) ReleaseAndWait(ctx context.Context, id string, onWait func()) error {
	if s.service == nil {
		return nil
	}
	// Any other platform ends the job by itself, and a cancel would hide how it went.
	var releaseErr error
	if s.config.Traits.MachinesLinger {
		releaseErr = s.Release(ctx, id)
	}

	// The wait is worth it even after a failed release, since the machines also delete themselves.
	var waitErr error
	if record, err := s.runs.Record(ctx, id); err == nil && !hasEndedInOrder(record) {
		waitErr = s.awaitMachinesGone(ctx, record.Key(), onWait)
	}
	return errors.Join(releaseErr, waitErr)
}

// hasEndedInOrder reports whether the result came after every node had left. A success does, unless it is a sweep's.
func hasEndedInOrder(r *run.Record) bool {
	return r.Result != nil && r.Result.ExitCode == 0 && r.Plan.Sweep == nil
}

// awaitMachinesGone waits, for a while, until a run has no machines.
func (s *Site) awaitMachinesGone(ctx context.Context, k run.Key, onWait func()) error {
	hasMachines, err := s.service.HasMachines(ctx, k)
	if hasMachines {
		onWait()
	}
	pause := backoff.Backoff{Min: 250 * time.Millisecond, Max: 2 * time.Second}
	deadline := time.Now().Add(leavingTimeout)
	for hasMachines && time.Now().Before(deadline) {
		if pause.Wait(ctx) != nil {
			break
		}
		hasMachines, err = s.service.HasMachines(ctx, k)
	}
	return err
}
