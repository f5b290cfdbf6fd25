package target

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/journal"
)

// Reconciling does for a run what no runner is there to do. There is no
// server, so whoever watches a run does it, and any number may do so at once.

// reconcile acts on an observation, and returns the run's view after that.
func (s *Site) reconcile(ctx context.Context, seen observation) (run.View, error) {
	if seen.awaitsSubmit() {
		seen.now = s.submittersTime(ctx, seen.record)
		seen = s.fold(ctx, seen)
	}
	if seen.verdict != nil {
		var err error
		if seen, err = s.recordVerdict(ctx, seen); err != nil {
			return run.View{}, err
		}
	}

	view := seen.view
	switch {
	case seen.record.Plan.IsTrial(): // The queue, the secrets and the machines are its sweep's.
	case view.State.Final():
		view.Warnings = append(view.Warnings, s.freeEndedRun(ctx, seen)...)
	default:
		s.recordWait(ctx, seen)
	}
	return view, nil
}

// submittersTime returns the time by the clock of the host that submitted a run.
// The store's clock measures how long ago that was, since the two hosts' may be far apart.
func (s *Site) submittersTime(ctx context.Context, record *run.Record) time.Time {
	intent := record.Folder().Intent()
	entries, _ := store.Entries(ctx, s.store, path.Dir(intent))
	for _, entry := range entries {
		if entry.Name == path.Base(intent) {
			elapsed := s.storeTime(ctx).Sub(entry.Modified)
			return record.Intent.Time.Add(elapsed)
		}
	}
	return record.Intent.Time // It is judged at the next look.
}

// recordVerdict stores how the platform has ended a run, since platforms forget.
func (s *Site) recordVerdict(ctx context.Context, seen observation) (observation, error) {
	record := seen.record
	neverStarted := len(record.Attempts) == 0 && len(record.Trials) == 0 && !record.Plan.IsTrial()
	isRunnerLogElsewhere := s.service != nil && s.remote == nil // In a folder, the runner writes its own.
	if isRunnerLogElsewhere && neverStarted && seen.verdict.Reason != run.ReasonCancelled {
		s.keepPlatformLog(ctx, record)
		seen = s.fold(ctx, seen) // The view ends with that log.
	}

	sendNotice := s.PrepareNotice(ctx, record.Plan)
	defer sendNotice()

	// After any other error, as on a full disk, the verdict is worked out again next time.
	err := run.Conclude(ctx, s.store, record.Folder(), *seen.verdict)
	if !errors.Is(err, fs.ErrExist) {
		return seen, nil
	}

	// Someone else was first, and their result stands.
	if err := record.Refresh(ctx, s.store); err != nil {
		return observation{}, err
	}
	seen.now = time.Now()
	return s.fold(ctx, seen), nil
}

// keepPlatformLog stores what the platform has of a runner that never got as far as its own journals.
// If that fails, the result still has the platform's error.
func (s *Site) keepPlatformLog(ctx context.Context, record *run.Record) {
	log, err := s.service.Log(ctx, record.Key())
	if err != nil {
		log = fmt.Sprintf("sortie: %v\n", err)
	}
	const defaultSpool = ""
	writer, err := journal.NewWriter(s.store, record.Folder().RunnerLog(), defaultSpool)
	if err != nil {
		return
	}
	_, _ = writer.Write([]byte(log))
	_ = writer.Close()
}

// recordWait stores the platform's reason for keeping a run waiting. If that fails, only the timeline misses it.
func (s *Site) recordWait(ctx context.Context, seen observation) {
	view := seen.view
	isFirstWait := view.State == run.Queued && view.Attempt == 1 && view.Started == nil && !seen.record.IsWaiting()
	if !isFirstWait || view.Message == "" || view.Message == seen.record.Waited {
		return
	}
	seen.record.Waited = view.Message
	_ = s.store.Put(ctx, seen.record.Folder().Waited(), store.Bytes([]byte(view.Message)))
}

// freeEndedRun frees what a run still holds, and warns of what it could not.
func (s *Site) freeEndedRun(ctx context.Context, seen observation) (warnings []string) {
	// Whoever ended the run may have failed to delete its secrets.
	if seen.record.Plan.HasSecrets() {
		if err := run.DropSecrets(ctx, s.store, seen.record.Folder()); err != nil {
			warnings = append(warnings, fmt.Sprintf("its secrets may still be stored, and `sortie gc` tries again: %v", err))
		}
	}
	// A fleet's machines outlast a run that has no leader to delete them.
	if s.fleet != nil && seen.wasOpen {
		if err := s.backend.Release(ctx, seen.record.Key()); err != nil {
			warnings = append(warnings, fmt.Sprintf("its machines may still be billed, and `sortie gc` tries again: %v", err))
		}
	}
	if finisher, ok := s.backend.(backend.Finisher); ok {
		ended := time.Now()
		if !seen.wasOpen {
			ended = seen.record.Result.Time
		}
		_ = finisher.Finish(ctx, seen.record.Key(), ended) // If this fails, the platform does it in time.
	}
	return warnings
}

// replaceLostMachines takes one step towards that, if any of these runs has lost one.
func (s *Site) replaceLostMachines(ctx context.Context, keys []run.Key, statuses map[run.Key]run.Status) error {
	replacer, canReplace := s.backend.(backend.Replacer)
	hasLost := func(k run.Key) bool { return statuses[k].NeedsReplacing || s.fleet != nil && statuses[k].Requeues > 0 }
	if !canReplace || !slices.ContainsFunc(keys, hasLost) {
		return nil
	}
	return replacer.ReplaceLost(ctx, keys)
}

// conclude ends a run now. If it has a result already, the error is fs.ErrExist.
func (s *Site) conclude(ctx context.Context, folder run.Folder, outcome run.Outcome) error {
	return run.Conclude(ctx, s.store, folder, run.Result{Outcome: outcome, Time: time.Now()})
}
