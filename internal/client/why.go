package client

import (
	"context"
	"fmt"
	"os"
	"slices"
	"sync"

	"github.com/sortie/sortie/internal/diagnose"
	"github.com/sortie/sortie/internal/diagnose/why"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/project/files"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store/secret"
	"github.com/sortie/sortie/internal/target"
)

// A Verdict is the diagnosis of a run. Its JSON is a public format.
type Verdict struct {
	diagnose.Diagnosis
	Changed *Changes `json:"changed,omitempty"`
}

// Changes is how a run differs from the last of its name that succeeded.
type Changes struct {
	Since    string   `json:"since"`
	Files    []string `json:"files"`
	Settings []string `json:"settings"`
	Packages []string `json:"packages"`
}

// Why diagnoses the run, as view shows it. Its logs are read where they are.
func (r *Run) Why(ctx context.Context, view run.View) (Verdict, error) {
	if view.BlockedBy != nil {
		return r.whyBlocked(ctx, view), nil
	}
	failed := failedTrials(view)
	if len(failed) > 0 && !lacksMetric(view) {
		return r.whyTrialsFailed(ctx, failed)
	}
	if view.Trials != nil && view.State == run.Failed {
		return whyNoValue(view), nil
	}

	rules, err := LoadRules(r.client.Home)
	warnAll(r.client.reporter, err)
	stored, err := r.Load(ctx)
	if err != nil {
		return Verdict{}, err
	}
	found, err := retryFor(ctx, r.client.reporter, func() (target.Findings, error) {
		return stored.Target.Examine(ctx, target.ExamineRequest{View: view, Rules: rules})
	})
	if err != nil {
		return Verdict{}, err
	}

	found.Diagnosis.Grounds = found.Grounds
	earlier := sync.OnceValue(func() *sinceSuccess { return r.compareWithSuccess(ctx, stored) })
	c := r.caseOf(ctx, view, stored, earlier)
	explained := c.Explain(found.Diagnosis)
	redacted, err := secret.Redact(secret.NewRedactor(stored.Plan), explained)
	if err != nil {
		return Verdict{}, err
	}
	redacted.Grounds = explained.Grounds // Redacting keeps only what is in the JSON.

	verdict := Verdict{Diagnosis: redacted}
	if verdict.Cause == diagnose.None || earlier() == nil {
		return verdict, nil
	}
	verdict.Changed = &earlier().changes
	for _, change := range why.PackageChanges(earlier().packages, c.Packages(), explained) {
		verdict.Changed.Packages = append(verdict.Changed.Packages, change.String())
	}
	return verdict, nil
}

// caseOf gathers what this machine knows of a run beyond its logs: the project, the code that was sent, and what worked.
func (r *Run) caseOf(ctx context.Context, view run.View, stored *Stored, earlier func() *sinceSuccess) why.Case {
	project := string(r.Entry.Workdir)
	scanNow := func() *why.Project {
		if _, err := os.Stat(project); err != nil {
			return nil
		}
		options := files.Options{Dir: project, Exclude: r.client.Home.Own(), MaxBytes: 1 << 50, MaxFiles: 200_000}
		tree := files.Scan(ctx, options)
		return &why.Project{Dir: tree.Dir, Files: tree.Files, LeftOut: tree.LeftOut}
	}
	readSent := func(name string) (string, bool) {
		file, wasSent := stored.CodeFile(ctx, name)
		return string(file.Content), wasSent
	}
	lastSuccess := func() *why.Success {
		then := earlier()
		if then == nil {
			return nil
		}
		return &why.Success{Packages: then.packages, IsSameJob: len(then.changes.Files)+len(then.changes.Settings) == 0}
	}
	return why.Case{
		View:        view,
		Plan:        stored.Plan,
		Project:     sync.OnceValue(scanNow),
		Sent:        readSent,
		Packages:    sync.OnceValue(func() map[string]run.Packages { return stored.Packages(ctx) }),
		LastSuccess: lastSuccess,
	}
}

func failedTrials(sweep run.View) []int {
	var numbers []int
	for _, trial := range sweep.Trials {
		if trial.State == run.Failed || trial.State == run.Lost {
			numbers = append(numbers, trial.Trial)
		}
	}
	return numbers
}

// whyTrialsFailed diagnoses a sweep by the first of its failed trials.
func (r *Run) whyTrialsFailed(ctx context.Context, failed []int) (Verdict, error) {
	first := r.Trial(slices.Min(failed))
	view, err := first.Status(ctx)
	if err != nil {
		return Verdict{}, err
	}
	verdict, err := first.Why(ctx, view)
	if err != nil {
		return Verdict{}, err
	}
	verdict.Summary += fmt.Sprintf(" (in %s, the first of %s)", first.ID(), text.Count(len(failed), "failed trial"))
	return verdict, nil
}

// whyBlocked diagnoses a run that never started by the earlier run that has failed, if that can be read.
func (r *Run) whyBlocked(ctx context.Context, view run.View) Verdict {
	blocker := view.BlockedBy
	if verdict, err := r.client.whyByID(ctx, blocker.ID); err == nil && verdict.Cause != diagnose.None {
		verdict.Summary += fmt.Sprintf(" (in run %s, %s, which this run builds on)", blocker.ID, blocker.Name)
		return verdict
	}
	return Verdict{Diagnosis: diagnose.Diagnosis{
		Cause:    problem.EarlierRunFailed,
		Summary:  "it never started, since " + blocker.String(),
		Fix:      "run that one again, and then `sortie rerun " + view.ID + "`",
		Evidence: []diagnose.Evidence{{Source: why.SourceResult, Text: view.Message}},
	}}
}

func (c *Client) whyByID(ctx context.Context, id string) (Verdict, error) {
	r, err := c.FindRun(ctx, id, Here())
	if err != nil {
		return Verdict{}, err
	}
	view, err := r.Status(ctx)
	if err != nil {
		return Verdict{}, err
	}
	return r.Why(ctx, view)
}

func whyNoValue(sweep run.View) Verdict {
	diagnosis := diagnose.Diagnosis{
		Cause:    diagnose.Unknown,
		Summary:  "no trial gave a value of " + sweep.Sweep.Metric,
		Fix:      "`sortie metrics " + sweep.ID + ".1` shows what a trial logs",
		Evidence: []diagnose.Evidence{{Source: why.SourceResult, Text: sweep.Message}},
	}
	first := sweep.Trials[0]
	if first.State == run.Succeeded && first.Value == nil && first.Message != "" {
		diagnosis.Evidence = append(diagnosis.Evidence, diagnose.Evidence{Source: first.ID, Text: first.Message})
	}
	return Verdict{Diagnosis: diagnosis}
}

// lacksMetric reports whether a sweep has failed because its trials that succeeded gave no value.
func lacksMetric(sweep run.View) bool {
	if sweep.State != run.Failed || sweep.Reason != run.ReasonExited {
		return false
	}
	hasSuccess := slices.ContainsFunc(sweep.Trials, func(t run.TrialView) bool { return t.State == run.Succeeded })
	return hasSuccess && sweep.Sweep.Metric != "" && sweep.Best() == 0
}

// lastSuccess returns the job's latest earlier run that succeeded and can be read without another login, or nil.
func (r *Run) lastSuccess() *Run {
	rows, _ := r.client.Index.Rows() // A damaged entry is no run to compare with.
	for _, row := range rows {
		if row.ID >= r.ID() || row.State != run.Succeeded || row.Name != r.Entry.Run.Name {
			continue
		}
		entry, err := r.client.Index.Get(row.ID)
		if err != nil || entry.Workdir != r.Entry.Workdir {
			continue
		}
		earlier := r.client.Run(entry)
		if entry.Where.Host == "" || earlier.target().placeKey() == r.target().placeKey() {
			return earlier
		}
	}
	return nil
}

// A sinceSuccess is how a run's files and settings differ from an earlier run's, and what that one had installed.
type sinceSuccess struct {
	changes  Changes
	packages map[string]run.Packages
}

// compareWithSuccess returns nil if there is no run to compare with, or if that cannot be read.
func (r *Run) compareWithSuccess(ctx context.Context, now *Stored) *sinceSuccess {
	if now.Plan.IsTrial() {
		return nil
	}
	success := r.lastSuccess()
	if success == nil {
		return nil
	}
	then, err := success.Load(ctx)
	if err != nil {
		return nil
	}
	changedFiles, err := now.FilesChangedFrom(then)
	if err != nil {
		return nil
	}

	changes := Changes{Since: then.Plan.ID, Files: changedFiles, Settings: []string{}, Packages: []string{}}
	redactor := secret.NewRedactor(then.Plan, now.Plan)
	before := why.Settings(then.Plan)
	after := why.Settings(now.Plan)
	describe := func(settings map[string]string, key string) string {
		if settings[key] == "" {
			return "unset"
		}
		return fmt.Sprintf("%.60q", redactor.Text(settings[key]))
	}
	for _, key := range why.Differing(before, after) {
		change := fmt.Sprintf("%s was %s and is %s", key, describe(before, key), describe(after, key))
		changes.Settings = append(changes.Settings, change)
	}
	return &sinceSuccess{changes: changes, packages: then.Packages(ctx)}
}
