package target

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/journal"
)

// settle returns a run's view, and does for it what no runner is there to do: it records the platform's verdict
// and its reason for waiting, and frees what an ended run still holds. wasLive says that it has only now been seen to end.
func (s *Site) settle(ctx context.Context, record *run.Record, status run.Status, wasLive bool) (run.View, error) {
	view, err := s.conclude(ctx, record, status)
	if err != nil {
		return view, err
	}
	if s.service != nil && view.NativeID != "" {
		view.Console = s.service.Console(run.Key{Run: view.ID, Native: view.NativeID})
	}
	if (view.State == run.Failed || view.State == run.Lost) && record.Trials == nil {
		view.LastLines = s.lastLines(ctx, record, view)
	}
	if record.Plan.IsTrial() {
		return view, nil
	}
	if view.State == run.Queued && view.Attempt == 1 && view.Started == nil && view.Message != "" && view.Message != record.Waited {
		record.Waited = view.Message
		_ = s.store.Put(ctx, record.Folder().Waited(), store.Bytes([]byte(view.Message))) // only the timeline misses it
	}
	if view.State.Final() && record.Plan.HasSecrets() { // whoever ended it may have failed to
		if err := run.DropSecrets(ctx, s.store, record.Folder()); err != nil {
			view.Warnings = append(view.Warnings, fmt.Sprintf("its secrets may still be stored, and `sortie gc` tries again: %v", err))
		}
	}
	// Machines of its own outlast a run that has no leader to delete them.
	if _, hasFleet := s.backend.(backend.Fleet); hasFleet && view.State.Final() && wasLive {
		if err := s.backend.Release(ctx, record.Key()); err != nil {
			view.Warnings = append(view.Warnings, fmt.Sprintf("its machines may still be billed, and `sortie gc` tries again: %v", err))
		}
	}
	return view, nil
}

// conclude folds a run, and records its end if that is the platform's verdict.
func (s *Site) conclude(ctx context.Context, record *run.Record, status run.Status) (run.View, error) {
	view, verdict := run.Fold(record, status, s.submittersTime(ctx, record, status))
	if verdict == nil {
		return view, nil
	}
	if s.service != nil && len(record.Attempts)+len(record.Trials) == 0 && !record.Plan.IsTrial() && verdict.Reason != run.ReasonCancelled {
		keepLog(ctx, s.service, s.store, record)
	}
	// On a full disk it stays unrecorded, and is worked out again next time.
	if err := run.Conclude(ctx, s.store, record.Folder(), *verdict); errors.Is(err, fs.ErrExist) {
		if err := record.Refresh(ctx, s.store); err != nil {
			return view, err
		}
		view, _ = run.Fold(record, status, time.Now())
	}
	return view, nil
}

// keepLog stores the platform's log of a run whose runner never started, before the run is concluded.
func keepLog(ctx context.Context, from backend.Service, s store.Store, r *run.Record) {
	log, err := from.Log(ctx, r.Key())
	if err != nil {
		log = fmt.Sprintf("sortie: %v\n", err)
	}
	if w, err := journal.NewWriter(s, r.Folder().RunnerLog(), ""); err == nil {
		_, _ = w.Write([]byte(log)) // the result has the platform's error either way
		_ = w.Close()
	}
}
