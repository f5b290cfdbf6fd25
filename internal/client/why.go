package client

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/sortie/sortie/internal/client/index"
	"github.com/sortie/sortie/internal/client/why"
	"github.com/sortie/sortie/internal/diagnose"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/project/files"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store/secret"
	"github.com/sortie/sortie/internal/target"
)

// Rules returns the user's own rules, from the config folder.
func (c *Client) Rules() (rules []diagnose.Rule, err error) {
	files, _ := os.ReadDir(c.Home.RulesDir()) // most users have none
	for _, file := range files {
		if name := filepath.Join(c.Home.RulesDir(), file.Name()); file.Name()[0] != '.' && slices.Contains([]string{".yaml", ".yml"}, filepath.Ext(name)) {
			own, readErr := readRules(name)
			if err = errors.Join(err, readErr); readErr == nil {
				rules = append(rules, own...)
			}
		}
	}
	return rules, err
}

func readRules(name string) ([]diagnose.Rule, error) {
	data, err := text.ReadFile(name, 1<<20)
	if err != nil {
		return nil, err
	}
	content, err := text.DecodeStrictly(name, data)
	if err != nil {
		return nil, err
	}
	return diagnose.ParseRules(name, []byte(content))
}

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
}

// Why diagnoses a run. Its logs are read where they are.
func (c *Client) Why(ctx context.Context, e index.Entry, view run.View) (Verdict, error) {
	if failed := failedTrials(view); len(failed) > 0 && !lacksMetric(view) {
		return c.whyTrial(ctx, e.Trial(slices.Min(failed)), len(failed))
	}
	if view.Trials != nil && view.State == run.Failed {
		return whyNoValue(view), nil
	}
	rules, err := c.Rules()
	c.warnAll(err, "")
	f, err := c.thaw(ctx, e)
	if err != nil {
		return Verdict{}, err
	}
	found, err := fetch(ctx, c, func() (target.Findings, error) {
		return f.target.Examine(ctx, target.Examination{View: view, Rules: rules})
	})
	if err != nil {
		return Verdict{}, err
	}
	found.Diagnosis.Grounds = found.Grounds
	v := Verdict{Diagnosis: why.Case{
		View: view, Plan: f.plan,
		Project: sync.OnceValue(func() *files.Tree {
			if _, err := os.Stat(string(e.Workdir)); err != nil {
				return nil
			}
			return files.Scan(ctx, files.Options{Dir: string(e.Workdir), Exclude: c.Home.Own(), MaxBytes: 1 << 50, MaxFiles: 200_000})
		}),
		Sent: func(name string) (string, bool) {
			e, content, _ := f.file(ctx, name)
			return string(content), e != nil
		},
	}.Explain(found.Diagnosis)}
	grounds := v.Grounds
	if v.Diagnosis, err = secret.Redact(secret.NewRedactor(f.plan), v.Diagnosis); err != nil {
		return Verdict{}, err
	}
	v.Grounds = grounds
	if v.Cause != diagnose.None && !f.plan.IsTrial() {
		v.Changed = c.changesSinceSuccess(ctx, e, f)
	}
	return v, nil
}

func failedTrials(v run.View) (numbers []int) {
	for _, t := range v.Trials {
		if t.State == run.Failed || t.State == run.Lost {
			numbers = append(numbers, t.Trial)
		}
	}
	return numbers
}

// whyTrial diagnoses a sweep by the first of its failed trials.
func (c *Client) whyTrial(ctx context.Context, trial index.Entry, failed int) (Verdict, error) {
	view, err := c.Status(ctx, trial)
	if err != nil {
		return Verdict{}, err
	}
	v, err := c.Why(ctx, trial, view)
	v.Summary += fmt.Sprintf(" (in %s, the first of %s)", trial.Run.ID, text.Count(failed, "failed trial"))
	return v, err
}

func whyNoValue(sweep run.View) Verdict {
	d := diagnose.Diagnosis{
		Cause: diagnose.Unknown, Summary: "no trial gave a value of " + sweep.Sweep.Metric, Fix: "`sortie metrics " + sweep.ID + ".1` shows what a trial logs",
		Evidence: []diagnose.Evidence{{Source: target.SourceResult, Text: sweep.Message}},
	}
	if first := sweep.Trials[0]; first.State == run.Succeeded && first.Value == nil && first.Message != "" {
		d.Evidence = append(d.Evidence, diagnose.Evidence{Source: first.ID, Text: first.Message})
	}
	return Verdict{Diagnosis: d}
}

// lacksMetric reports whether a sweep has failed because its trials that succeeded gave no value.
func lacksMetric(v run.View) bool {
	succeeded := slices.ContainsFunc(v.Trials, func(t run.TrialView) bool { return t.State == run.Succeeded })
	return v.State == run.Failed && v.Reason == run.ReasonExited && succeeded && v.Sweep.Metric != "" && v.Best() == 0
}

// lastSuccess finds the job's latest run before e that succeeded, and that can be read without another login.
func (c *Client) lastSuccess(e index.Entry) (index.Entry, bool) {
	rows, _ := c.Index.Rows()
	for _, r := range rows {
		if r.ID >= e.Run.ID || r.State != run.Succeeded || r.Name != e.Run.Name {
			continue
		}
		if o, err := c.Index.Get(r.ID); err == nil && o.Workdir == e.Workdir && (o.Where.Host == "" || place(c.whereIs(o)) == place(c.whereIs(e))) {
			return o, true
		}
	}
	return index.Entry{}, false
}

func (c *Client) changesSinceSuccess(ctx context.Context, e index.Entry, now frozen) *Changes {
	earlier, found := c.lastSuccess(e)
	if !found {
		return nil
	}
	then, err := c.thaw(ctx, earlier)
	if err != nil {
		return nil
	}
	changes := &Changes{Since: then.plan.ID, Settings: []string{}}
	if changes.Files, err = now.filesChangedFrom(then); err != nil {
		return nil
	}
	redactor := secret.NewRedactor(then.plan, now.plan)
	was, is := why.Settings(then.plan), why.Settings(now.plan)
	for _, key := range why.Differing(was, is) {
		change := fmt.Sprintf("%s was %.60q and is %.60q", key, redactor.Text(was[key]), redactor.Text(is[key]))
		changes.Settings = append(changes.Settings, change)
	}
	return changes
}
