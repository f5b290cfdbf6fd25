package target

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/sortie/sortie/internal/diagnose"
	"github.com/sortie/sortie/internal/diagnose/why"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store/journal"
)

// An ExamineRequest asks what the logs of a run's last attempt say.
type ExamineRequest struct {
	View  run.View        `json:"view"`
	Rules []diagnose.Rule `json:"rules"`
}

// Findings answer an ExamineRequest.
type Findings struct {
	Diagnosis diagnose.Diagnosis `json:"diagnosis"`
	// Grounds holds what a Diagnosis leaves out of its own JSON.
	Grounds diagnose.Grounds `json:"grounds"`
}

// SourceRunner names the source of evidence that is the runner's own log.
const SourceRunner = "runner"

// A namedLog is a journal, with the name under which a diagnosis quotes it.
type namedLog struct {
	source, key string
}

// Examine implements Target.
func (s *Site) Examine(ctx context.Context, e ExamineRequest) (Findings, error) {
	if s.remote != nil {
		return s.remote.Examine(ctx, e)
	}
	record, err := s.runs.Record(ctx, e.View.ID)
	if err != nil {
		return Findings{}, err
	}
	logs, err := s.logsToExamine(ctx, record, e.View.Cause)
	if err != nil {
		return Findings{}, err
	}
	book := diagnose.NewBook(e.Rules)
	readings, err := s.readLogs(ctx, book, logs)
	if err != nil {
		return Findings{}, err
	}

	var ending diagnose.Ending
	switch e.View.State {
	case run.Succeeded:
		ending = diagnose.Succeeded
	case run.Failed, run.Lost:
		ending = diagnose.Failed
		said, _ := book.Read(why.SourceResult, strings.NewReader(e.View.Message)) // Reading a string cannot fail.
		readings = append(readings, said)
	}

	diagnosis := diagnose.Judge(ending, readings...)
	// What the others say after the first has failed is a consequence, unless that one only shows a peer's fault.
	if ofCause := diagnose.Judge(ending, readings[0]); e.View.Cause != nil && ofCause.IsFirsthand() {
		ofCause.Harmless = diagnosis.Harmless
		diagnosis = ofCause
	}
	return Findings{Diagnosis: diagnosis, Grounds: diagnosis.Grounds}, nil
}

// logsToExamine lists at least one log. The first is that of the cause, if the run has one.
func (s *Site) logsToExamine(ctx context.Context, record *run.Record, cause *plan.Process) ([]namedLog, error) {
	attempt := len(record.Attempts)
	folder := record.Folder()
	sizes, err := logSizes(ctx, s.store, folder, attempt)
	if err != nil {
		return nil, err
	}

	// A build that went well explains nothing, so its log comes in only as the cause.
	processes := record.Plan.Processes()
	if cause != nil {
		others := slices.DeleteFunc(processes, func(p plan.Process) bool { return p == *cause })
		processes = append([]plan.Process{*cause}, others...)
	}
	var logs []namedLog
	for i, proc := range processes {
		if i == 0 || sizes[run.LogName(proc)] > 0 {
			logs = append(logs, namedLog{source: proc.String(), key: folder.Log(attempt, proc)})
		}
	}

	// After the first attempt, the runner's log also holds what the scheduler said of earlier ones.
	if attempt <= 1 && cause == nil {
		logs = append(logs, namedLog{source: SourceRunner, key: folder.RunnerLog()})
	}
	return logs, nil
}

// readLogs returns one reading for each log. That of a log that is not there is empty.
func (s *Site) readLogs(ctx context.Context, book *diagnose.Book, logs []namedLog) ([]diagnose.Reading, error) {
	readings := make([]diagnose.Reading, len(logs))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for i, log := range logs {
		group.Go(func() error {
			r, err := journal.Open(ctx, s.store, log.key, 0)
			if errors.Is(err, fs.ErrNotExist) {
				return nil
			}
			if err != nil {
				return err
			}
			defer r.Close()
			readings[i], err = book.Read(log.source, r)
			return err
		})
	}
	err := group.Wait()
	return readings, err
}
