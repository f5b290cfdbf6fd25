package target

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/sortie/sortie/internal/diagnose"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store/journal"
)

// An Examination asks what the logs of a run's last attempt say.
type Examination struct {
	View  run.View        `json:"view"`
	Rules []diagnose.Rule `json:"rules"`
}

// Findings answer an Examination.
type Findings struct {
	Diagnosis diagnose.Diagnosis `json:"diagnosis"`
	// Grounds holds what a Diagnosis leaves out of its own JSON.
	Grounds diagnose.Grounds `json:"grounds"`
}

// The sources of evidence that are not a process's log.
const (
	SourceRunner = "runner"
	SourceResult = "sortie"
)

// Examine implements Target.
func (s *Site) Examine(ctx context.Context, e Examination) (Findings, error) {
	record, err := s.runs.Record(ctx, e.View.ID)
	if err != nil {
		return Findings{}, err
	}
	type log struct{ source, key string }
	var logs []log
	attempt, folder := len(record.Attempts), record.Folder()
	sizes, err := logSizes(ctx, s.store, folder, attempt)
	if err != nil {
		return Findings{}, err
	}
	processes := record.Plan.Processes()
	if cause := e.View.Cause; cause != nil { // a build that went well explains nothing, so only this brings one in
		processes = slices.Insert(slices.DeleteFunc(processes, func(p plan.Process) bool { return p == *cause }), 0, *cause)
	}
	for i, p := range processes {
		if sizes[run.LogName(p)] > 0 || i == 0 {
			logs = append(logs, log{p.String(), folder.Log(attempt, p)})
		}
	}
	if attempt <= 1 && e.View.Cause == nil { // it also holds what the scheduler said of earlier attempts
		logs = append(logs, log{SourceRunner, folder.RunnerLog()})
	}

	book, readings := diagnose.NewBook(e.Rules), make([]diagnose.Reading, len(logs))
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for i, l := range logs {
		group.Go(func() error {
			r, err := journal.Open(groupCtx, s.store, l.key, 0)
			if errors.Is(err, fs.ErrNotExist) {
				return nil
			} else if err != nil {
				return err
			}
			defer r.Close()
			readings[i], err = book.Read(l.source, r)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return Findings{}, err
	}
	ending := map[run.State]diagnose.Ending{run.Succeeded: diagnose.Succeeded, run.Failed: diagnose.Failed, run.Lost: diagnose.Failed}[e.View.State]
	if ending == diagnose.Failed {
		said, _ := book.Read(SourceResult, strings.NewReader(e.View.Message)) // a string cannot fail
		readings = append(readings, said)
	}
	d := diagnose.Judge(ending, readings...)
	// What the others say after the first has fallen is consequence, unless that one only shows a peer's fault.
	if own := diagnose.Judge(ending, readings[0]); e.View.Cause != nil && own.IsFirsthand() {
		own.Harmless = d.Harmless
		d = own
	}
	return Findings{d, d.Grounds}, nil
}
