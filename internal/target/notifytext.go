package target

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/sortie/sortie/internal/diagnose"
	"github.com/sortie/sortie/internal/diagnose/why"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store/secret"
	"github.com/sortie/sortie/internal/store/snapshot"
	"github.com/sortie/sortie/internal/target/notice"
)

// composeNotice words the end of some runs of a chain. What cannot be read of them is left out.
func (s *Site) composeNotice(ctx context.Context, due []*link) notice.Notice {
	subject := subjectOf(due)
	n := notice.Notice{Event: notice.Ended, Summary: subject.view.Summary}
	var plans []*plan.Plan
	for _, l := range due {
		plans = append(plans, l.record.Plan)
		if l != subject {
			n.Chain = append(n.Chain, l.view.Summary)
		}
	}

	n.Metrics = s.lastMetrics(ctx, subject.view)
	if culprit := culpritOf(subject.view); culprit != "" {
		found := s.explain(ctx, culprit)
		n.Cause = found.Cause
		n.Explanation = found.Summary
		n.Fix = found.Fix
	}

	// It leaves the target, and may be read by a whole lab.
	if redacted, err := secret.Redact(secret.NewRedactor(plans...), n); err == nil {
		return redacted
	}
	return notice.Notice{Event: n.Event, Summary: run.Summary{ID: n.ID, Name: n.Name, Target: n.Target, State: n.State}}
}

// subjectOf picks the run that a notice is about: the first that has failed, or else the last to end that ran its course.
func subjectOf(due []*link) *link {
	if at := slices.IndexFunc(due, (*link).hasFailed); at >= 0 {
		return due[at]
	}
	var subject *link
	for _, l := range due {
		if !l.view.State.Final() || l.isEcho {
			continue
		}
		if subject == nil || !l.view.Ended.Before(*subject.view.Ended) {
			subject = l
		}
	}
	return subject
}

// culpritOf returns the id of the run or trial whose logs explain a failure, or "" if there is none.
func culpritOf(view run.View) string {
	if view.BlockedBy != nil {
		return view.BlockedBy.ID
	}
	if view.State != run.Failed && view.State != run.Lost {
		return ""
	}
	first := 0
	for _, trial := range view.Trials {
		hasFailed := trial.State == run.Failed || trial.State == run.Lost
		if hasFailed && (first == 0 || trial.Trial < first) {
			first = trial.Trial
		}
	}
	if first > 0 {
		return plan.TrialID(view.ID, first)
	}
	return view.ID
}

// explain is `sortie why`, less what only the user's machine has: the project and the user's own rules.
func (s *Site) explain(ctx context.Context, id string) diagnose.Diagnosis {
	unexplained := diagnose.Diagnosis{
		Cause:   diagnose.Unknown,
		Summary: "the logs of run " + id + " were not read",
		Fix:     "see `sortie why " + id + "`",
	}
	record, err := s.runs.Record(ctx, id)
	if err != nil {
		return unexplained
	}
	// A trial that was cut off has no result, and its sweep's job is over.
	view := s.fold(ctx, observation{record: record, status: run.Status{Phase: run.PhaseEnded}, now: time.Now()}).view
	if culprit := culpritOf(view); culprit != id && culprit != "" {
		return s.explain(ctx, culprit)
	}
	found, err := s.Examine(ctx, ExamineRequest{View: view})
	if err != nil {
		return unexplained
	}

	readSent := func(name string) (string, bool) { return s.readCode(ctx, record.Plan, name) }
	explained := why.Case{View: view, Plan: record.Plan, Sent: readSent}.Explain(found.Diagnosis)
	if explained.Cause == diagnose.None {
		return diagnose.Diagnosis{}
	}
	return explained
}

// readCode returns a file of a run's snapshot, and whether it could be read.
func (s *Site) readCode(ctx context.Context, p *plan.Plan, name string) (string, bool) {
	entries, _ := snapshot.Manifest(ctx, s.store, p.Snapshot) // A snapshot that has been purged has no files.
	at := slices.IndexFunc(entries, func(e snapshot.Entry) bool { return string(e.Path) == name })
	if at < 0 {
		return "", false
	}
	content, err := snapshot.ReadFile(ctx, s.store, entries[at])
	return string(content), err == nil
}

// mostMetrics keeps a notice within what ntfy takes.
const mostMetrics = 50

// lastMetrics returns the last value of each metric of a run, or of a sweep's best.
func (s *Site) lastMetrics(ctx context.Context, view run.View) map[string]float64 {
	all, err := run.LastValues(ctx, s.store, view, nil)
	if err != nil {
		return nil
	}
	last := map[string]float64{}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if all[name] != nil && len(last) < mostMetrics {
			last[name] = *all[name]
		}
	}
	return last
}
