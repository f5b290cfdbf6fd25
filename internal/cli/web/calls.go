package web

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"

	"golang.org/x/sync/errgroup"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/client/experiments"
	"github.com/sortie/sortie/internal/client/report"
	"github.com/sortie/sortie/internal/lib/problem"
)

// maxRequestBytes bounds what the page sends with a call.
const maxRequestBytes = 1 << 20

// call serves one of the calls that the page makes. It takes and gives JSON. A problem is
// served as a success, beside whatever result there is, since the page shows both.
func call[Request, Result any](handle func(context.Context, Request) (Result, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request Request
		if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxRequestBytes)).Decode(&request); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		result, err := handle(r.Context(), request)
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(map[string]any{"result": result, "problems": problem.From(err)}) // The browser may have gone.
	})
}

// find returns the run that the page names. One that is on a page already is not looked for in the index again.
func (d *Dashboard) find(ctx context.Context, ref string) (*client.Run, error) {
	if r := d.builder.Known(ref); r != nil {
		return r, nil
	}
	return d.client.FindRun(ctx, ref, client.Here())
}

// findAll returns those of the runs that there are, and the errors of the others.
func (d *Dashboard) findAll(ctx context.Context, refs []string) ([]*client.Run, error) {
	var runs []*client.Run
	var errs []error
	for _, ref := range refs {
		r, err := d.find(ctx, ref)
		if err != nil {
			errs = append(errs, err)
			continue
		}
		runs = append(runs, r)
	}
	return runs, errors.Join(errs...)
}

type tableRequest struct {
	// Since is the version of the table that the page has.
	Since int `json:"since"`
}

func (d *Dashboard) tableChanges(_ context.Context, q tableRequest) (experiments.Changes, error) {
	return d.table.Since(q.Since), nil
}

type pageRequest struct {
	Runs []string `json:"runs"`
}

func (d *Dashboard) page(ctx context.Context, q pageRequest) (report.Page, error) {
	runs, findErr := d.findAll(ctx, q.Runs)
	page, err := d.builder.Page(ctx, runs)
	return page, errors.Join(findErr, err)
}

// A curveRequest asks for one line of a plot.
type curveRequest struct {
	Runs []string `json:"runs"`
	report.CurveQuery
}

// parallelCurves is how many lines of a plot are read at once.
const parallelCurves = 8

func (d *Dashboard) curves(ctx context.Context, lines []curveRequest) ([]report.Curve, error) {
	curves := make([]report.Curve, len(lines))
	var reads errgroup.Group
	reads.SetLimit(parallelCurves)
	for i, line := range lines {
		reads.Go(func() error {
			if line.Smoothing < 0 || line.Smoothing >= 1 {
				return problem.Errorf(problem.BadValue, "cannot smooth by %g", line.Smoothing).WithFix("give a weight from 0 to 0.999")
			}
			runs, err := d.findAll(ctx, line.Runs)
			if err != nil {
				return err
			}
			curves[i], err = d.builder.Curve(ctx, runs, line.CurveQuery)
			return err
		})
	}
	return curves, reads.Wait()
}

type runRequest struct {
	Run string `json:"run"`
}

// listedFiles is the most files that a page is sent. `sortie files` lists any number.
const listedFiles = 20_000

type filesResult struct {
	report.Files
	// Address opens one of them, or a log, once its query is added.
	Address string `json:"address"`
}

func (d *Dashboard) files(ctx context.Context, q runRequest) (*filesResult, error) {
	r, err := d.find(ctx, q.Run)
	if err != nil {
		return nil, err
	}
	files, err := d.builder.Files(ctx, r, listedFiles)
	return &filesResult{Files: files, Address: d.fileAddress(r.ID())}, err
}

// A logRequest asks for the lines after an offset, before one, or that hold a text.
type logRequest struct {
	Run string `json:"run"`
	report.LogQuery
	After  int64  `json:"after"`
	Before int64  `json:"before"`
	Text   string `json:"text"`
}

func (d *Dashboard) logPart(ctx context.Context, q logRequest) (report.LogPart, error) {
	r, err := d.find(ctx, q.Run)
	if err != nil {
		return report.LogPart{}, err
	}
	if q.Before > 0 {
		return d.builder.LogBefore(ctx, r, q.LogQuery, q.Before)
	}
	return d.builder.LogAfter(ctx, r, q.LogQuery, max(0, q.After))
}

func (d *Dashboard) searchLogs(ctx context.Context, q logRequest) (report.Matches, error) {
	r, err := d.find(ctx, q.Run)
	if err != nil {
		return report.Matches{}, err
	}
	return d.builder.SearchLogs(ctx, r, q.LogQuery, q.Text)
}

func (d *Dashboard) cancel(ctx context.Context, q runRequest) (bool, error) {
	r, err := d.client.FindRun(ctx, q.Run, client.Here())
	if err != nil {
		return false, err
	}
	// The cancel goes on if the user leaves the page.
	if err := r.RequestCancel(context.WithoutCancel(ctx)); err != nil {
		return false, err
	}
	d.table.Hurry(r.Entry.Where.Name)
	return true, nil
}
