// Package report gathers all that sortie's pages show of a run.
package report

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"time"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/project/files"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/run/metrics"
)

// A Report is all that the pages show of a run.
type Report struct {
	run.View
	// AsOf is when the run was last looked at. What had not ended by then is timed up to it.
	AsOf     time.Time         `json:"as_of"`
	Why      *client.Verdict   `json:"why,omitempty"`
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

// DefaultPath returns the usual place for a report of some runs, and makes its folder.
func DefaultPath(runs []*client.Run) (string, error) {
	if err := client.MakeCollectDir(); err != nil {
		return "", err
	}
	name := runs[0].ID()
	if len(runs) > 1 {
		name += fmt.Sprintf("-and-%d-more", len(runs)-1)
	}
	return filepath.Join(files.CollectDir, name+".html"), nil
}

// pointsOnAPage keeps a page under 2 MB, however much its runs have logged.
const pointsOnAPage = 30_000

// Build returns the reports for one page, one from each builder. The first run is what the others are compared with.
func Build(ctx context.Context, builders []*Builder) ([]Report, error) {
	reports := make([]Report, len(builders))
	errs := make([]error, len(builders))
	var reading sync.WaitGroup
	for i, b := range builders {
		reading.Go(func() { reports[i], errs[i] = b.build(ctx, pointsOnAPage/len(builders)) })
	}
	reading.Wait()
	if err := errors.Join(errs...); err != nil {
		return reports, err
	}

	for i := 1; i < len(builders); i++ {
		reports[i].Diffs = builders[i].diffFrom(ctx, builders[0].stored)
	}
	return reports, nil
}
