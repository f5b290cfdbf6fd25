package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/sortie/sortie/internal/client/index"
	"github.com/sortie/sortie/internal/client/why"
	"github.com/sortie/sortie/internal/diagnose"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/project/files"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/run/metrics"
	"github.com/sortie/sortie/internal/store/secret"
	"github.com/sortie/sortie/internal/target"
)

// A Report is all that the pages show of a run.
type Report struct {
	run.View
	// AsOf is when the run was last looked at. What had not ended by then is timed up to it.
	AsOf     time.Time         `json:"as_of"`
	Why      *Verdict          `json:"why,omitempty"`
	Settings map[string]string `json:"settings"`
	Plan     *plan.Plan        `json:"plan"`
	Series   []metrics.Plot    `json:"series"`
	Skipped  []string          `json:"skipped"`
	// Curves has, for a sweep, a sample of its metric in each of the best trials.
	Curves []metrics.Series `json:"curves"`
	Files  []File           `json:"files"`
	// MoreFiles counts those that are not listed.
	MoreFiles int    `json:"more_files"`
	Log       string `json:"log"`
	// Diffs shows how its code differs from that of the first run that it is compared with.
	Diffs []Diff `json:"diffs"`
}

// A File is one that a run has produced. Image holds it as a data: address, if it is a picture.
type File struct {
	Path  string `json:"path"`
	Size  int64  `json:"size"`
	Image string `json:"image,omitempty"`
}

// A Dossier makes reports of one run, and reads only what is new for each. It is safe for concurrent use.
type Dossier struct {
	client *Client
	entry  index.Entry

	mu sync.Mutex
	frozen
	last    Report
	reader  metrics.Reader
	series  []metrics.Series
	filesAt time.Time
	images  map[string]string
	diffs   map[string][]Diff
}

// Dossier returns a run's.
func (c *Client) Dossier(e index.Entry) *Dossier {
	return &Dossier{client: c, entry: e, images: map[string]string{}, diffs: map[string][]Diff{}}
}

// Metrics returns all of a run's metrics, and what was skipped.
func (c *Client) Metrics(ctx context.Context, e index.Entry) ([]metrics.Series, []string, error) {
	d := c.Dossier(e)
	var err error
	if d.frozen, err = c.thaw(ctx, e); err == nil {
		err = c.persist(ctx, func() error { return d.readMetrics(ctx) })
	}
	return d.series, d.last.Skipped, err
}

func (d *Dossier) readMetrics(ctx context.Context) error {
	folders, err := run.Folder(d.plan.ID).MetricsFolders(ctx, d.target.Store())
	news, readErr := d.reader.Update(ctx, d.target.Store(), folders)
	if news {
		d.series, d.last.Skipped = d.reader.Series()
	}
	return cmp.Or(err, readErr)
}

// ReportPath returns the usual place for a report of some runs.
func ReportPath(entries []index.Entry) (string, error) {
	name := entries[0].Run.ID
	if len(entries) > 1 {
		name += fmt.Sprintf("-and-%d-more", len(entries)-1)
	}
	return filepath.Join(files.CollectDir, name+".html"), makeCollectDir()
}

// pointsOnAPage keeps a page under 2 MB, however much its runs have logged.
const pointsOnAPage = 30_000

// Reports returns one for each dossier.
func Reports(ctx context.Context, dossiers []*Dossier) ([]Report, error) {
	reports, errs := make([]Report, len(dossiers)), make([]error, len(dossiers))
	var reading sync.WaitGroup
	for i, d := range dossiers {
		reading.Go(func() { reports[i], errs[i] = d.report(ctx, len(dossiers)) })
	}
	reading.Wait()
	for i := 1; i < len(dossiers) && errors.Join(errs...) == nil; i++ {
		reports[i].Diffs = dossiers[i].diffFrom(ctx, dossiers[0])
	}
	return reports, errors.Join(errs...)
}

func (d *Dossier) report(ctx context.Context, sharers int) (r Report, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.last.State.Final() {
		// What is kept must outlast the request that first asked for it.
		if err := d.update(context.WithoutCancel(ctx)); err != nil {
			d.last.State = ""
			return r, err
		}
	}
	r = d.last
	for _, s := range d.series {
		r.Series = append(r.Series, s.Thin(min(max(pointsOnAPage/sharers/len(d.series), 100), 4000)))
	}
	return r, nil
}

func (d *Dossier) update(ctx context.Context) (err error) {
	c, r := d.client, &d.last
	if r.View, err = c.Status(ctx, d.entry); err != nil {
		return err
	}
	r.AsOf = time.Now()
	if d.plan == nil {
		if d.frozen, err = c.thaw(ctx, d.entry); err != nil {
			return err
		}
	}
	if err := d.redact(); err != nil {
		return err
	}
	if r.State.Final() && r.State != run.Succeeded || r.State.Final() && r.Trials != nil {
		if why, err := c.Why(ctx, d.entry, r.View); err == nil && why.Cause != diagnose.None {
			r.Why = &why
		}
	}
	if r.Sweep != nil {
		return d.readCurves(ctx)
	}
	if r.State.Final() || time.Since(d.filesAt) > 10*time.Second {
		d.filesAt, err = time.Now(), d.listFiles(ctx)
	}
	return errors.Join(err, d.readMetrics(ctx), d.readLog(ctx))
}

// redact masks the credentials in what the report shows of the run and its plan, since a report is made to be passed on.
func (d *Dossier) redact() (err error) {
	r, redactor := &d.last, secret.NewRedactor(d.plan)
	if r.View, err = secret.Redact(redactor, r.View); err != nil || r.Plan != nil {
		return err
	}
	if r.Plan, err = secret.Redact(redactor, d.plan); err == nil {
		r.Settings = why.Settings(r.Plan)
	}
	return err
}

func (d *Dossier) readCurves(ctx context.Context) error {
	record, err := run.Read(ctx, d.target.Store(), d.plan.ID)
	if d.last.Curves = nil; err != nil {
		return err
	}
	for _, t := range record.Ranked(d.last.State) {
		if t.Curve.Name = fmt.Sprint("trial ", t.Number); len(t.Curve.Steps) > 1 && len(d.last.Curves) < 10 {
			d.last.Curves = append(d.last.Curves, t.Curve)
		}
	}
	return nil
}

const logLines, logBytes = 2000, 300 << 10

func (d *Dossier) readLog(ctx context.Context) error {
	pieces, order := map[string][]byte{}, []target.Chunk{}
	_, err := d.client.Watch(ctx, []index.Entry{d.entry}, Watcher{
		Logs: &target.LogQuery{Tail: new(max(3, logLines/len(d.plan.Processes())))},
		Chunk: func(c target.Chunk) error {
			if pieces[c.Source()] == nil {
				order = append(order, c)
			}
			all := pieces[c.Source()]
			all = append(all, c.Data...)
			pieces[c.Source()] = all[max(0, len(all)-4*logBytes):]
			return nil
		},
	})
	var log strings.Builder
	for _, c := range order {
		for line := range strings.Lines(string(pieces[c.Source()])) {
			if c.LabelWidth > 0 {
				fmt.Fprintf(&log, "%-*s ", c.LabelWidth, c.Process)
			}
			fmt.Fprintf(&log, "%.2000s\n", text.Printable(text.LastFrame(strings.TrimSuffix(line, "\n"))))
		}
	}
	d.last.Log = secret.NewRedactor(d.plan).Text(strings.ToValidUTF8(log.String()[max(0, log.Len()-logBytes):], ""))
	return err
}
