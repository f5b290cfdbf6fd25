package target

import (
	"context"
	"slices"
	"time"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store/cache"
	"github.com/sortie/sortie/internal/store/journal"
)

// Observing finds out where a run stands: it asks the backend, then reads the run's folder, then folds the two.
// Nothing in this file changes a run or a job. What must be done about an observation is in reconcile.go.

// An observation is where a run stood at one moment.
type observation struct {
	record *run.Record
	// status is the backend's, unless the record has shown it to be about another job.
	status run.Status
	// now is the time at which the run was folded.
	now  time.Time
	view run.View
	// verdict is how the run has ended, if the platform has ended it and no result says so yet.
	verdict *run.Result
	// wasOpen is set if the record had no result before this observation.
	wasOpen bool
}

// askBackend returns what the platform says of some runs, in one query. A run that it cannot speak for is unknown.
func (s *Site) askBackend(ctx context.Context, keys []run.Key) (map[run.Key]run.Status, error) {
	if s.isBucket() {
		return s.backend.Status(ctx, keys)
	}
	handedOn, orphaned := s.sortByBuilder(ctx, keys)
	statuses, err := s.askJobsAndHolds(ctx, handedOn)
	if err != nil {
		return nil, err
	}
	if s.config.Traits.HasLoginNode {
		if err := s.withholdVerdicts(ctx, statuses); err != nil {
			return nil, err
		}
	}
	for _, k := range orphaned {
		if statuses[k].Phase == run.PhaseAbsent {
			statuses[k] = run.Status{Phase: run.PhaseEnded, Detail: killedBuild}
		}
	}
	return statuses, nil
}

const killedBuild = "its build was killed; if the site forbids builds on login nodes, set `build: job` in the target"

// sortByBuilder returns the runs that no agent is still building, and those of them whose agent has died at work.
func (s *Site) sortByBuilder(ctx context.Context, keys []run.Key) (handedOn, orphaned []run.Key) {
	for _, k := range keys {
		if k.Native != "" {
			handedOn = append(handedOn, k)
			continue
		}
		builder, isAlive := cache.HolderOf(ctx, s.root, run.Folder(k.Run).Builder())
		if isAlive {
			continue
		}
		handedOn = append(handedOn, k)
		if builder.Host != "" && !builder.Released {
			orphaned = append(orphaned, k)
		}
	}
	return handedOn, orphaned
}

// observe reads what is new of a run into its record, and returns where it stands.
// status must have been asked for before, or the end of a run could pass for its loss.
func (s *Site) observe(ctx context.Context, record *run.Record, status run.Status) (observation, error) {
	asked := record.Key()
	seen := observation{record: record, status: status, wasOpen: record.Result == nil}
	if seen.wasOpen {
		if err := record.Refresh(ctx, s.store); err != nil {
			return observation{}, err
		}
	}
	if record.Key() != asked && status.Phase >= run.PhaseEnded {
		// The answer was about a job that had yet to arrive, or about a duplicate.
		seen.status = run.Status{}
	}

	seen.now = time.Now()
	if seen.awaitsSubmit() {
		// Only the store's clock tells how long the submit has taken, and reading that
		// clock takes a write. So here no time has passed, and reconcile judges it.
		seen.now = record.Intent.Time
	}
	return s.fold(ctx, seen), nil
}

// awaitsSubmit reports whether a submit has begun, and neither the folder nor the platform has a job for it.
func (o observation) awaitsSubmit() bool {
	r := o.record
	return r.Result == nil && r.Intent != nil && !r.IsDeferred && r.Key().Native == "" && o.status.Phase == run.PhaseAbsent
}

// fold fills in an observation's view and verdict.
func (s *Site) fold(ctx context.Context, seen observation) observation {
	view, verdict := run.Fold(seen.record, seen.status, seen.now)
	if s.service != nil && view.NativeID != "" {
		view.Console = s.service.Console(run.Key{Run: view.ID, Native: view.NativeID})
	}
	hasFailed := view.State == run.Failed || view.State == run.Lost
	if hasFailed && seen.record.Trials == nil {
		view.LastLines = s.lastLines(ctx, seen.record, view)
	}
	seen.view = view
	seen.verdict = verdict
	return seen
}

// lastLines returns the end of the log that explains a failure.
func (s *Site) lastLines(ctx context.Context, record *run.Record, view run.View) []string {
	const lines, window = 10, 16 << 10
	return text.LastLines(journal.Tail(ctx, s.store, explainingLog(record, view), window), lines)
}

// explainingLog returns the key of the cause's log, or the first process's, or the runner's own if nothing ever ran.
func explainingLog(record *run.Record, view run.View) string {
	folder := record.Folder()
	processes := record.Plan.Processes()
	switch {
	case view.Cause != nil && record.Plan.IsBuilder(*view.Cause):
		return folder.Log(len(record.Attempts), *view.Cause)
	case len(record.Attempts) == 0:
		return folder.RunnerLog()
	case view.Cause != nil && slices.Contains(processes, *view.Cause):
		return folder.Log(view.Attempt, *view.Cause)
	}
	return folder.Log(view.Attempt, processes[0])
}
