package slurm

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/run"
)

// Submit implements backend.Backend.
func (b *Backend) Submit(ctx context.Context, r backend.Request) (run.Receipt, error) {
	site := b
	p, err := run.ReadPlan(ctx, b.store, r.Key.Run)
	if err == nil {
		site = b.after(ctx, p.Target.Setup)
	} else if !problem.Has(err, problem.RunNotFound) {
		return run.Receipt{}, err
	}

	if err := b.recordRoute(ctx, r.Key.Run, site.route.Without(r.Withheld...)); err != nil {
		return run.Receipt{}, err
	}
	if err := site.recordInherited(ctx, r); err != nil {
		return run.Receipt{}, err
	}

	folder := b.store.Path(run.Folder(r.Key.Run).Launch())
	result := site.sbatchWithinLimit(ctx, &r, folder, submitArgs(folder, string(r.Text))...)
	return result.receipt()
}

// submitArgs returns the arguments for an sbatch that runs in folder.
func submitArgs(folder, script string) []string {
	if !strings.Contains(folder, "%") {
		return []string{"--parsable"}
	}

	// Slurm expands a percent sign in the log's path, even one that is part of the working folder.
	output := strings.ReplaceAll(filepath.Join(folder, run.RunnerLogName), "%", "%%")
	if arrayLine().MatchString(script) {
		output += taskSuffix
	}
	return []string{"--parsable", "--output=" + output}
}

// receipt returns what Submit answers. Its error is backend.ErrUnknownOutcome unless nothing can have been queued.
func (r sbatchResult) receipt() (run.Receipt, error) {
	native := parseSubmitted(r.stdout)
	switch {
	case r.err == nil && native != "":
		receipt := run.Receipt{Native: native}
		for _, notice := range notices(r.stderr) {
			receipt.Notices = append(receipt.Notices, "sbatch: "+notice)
		}
		return receipt, nil
	case r.err == nil:
		return run.Receipt{}, fmt.Errorf("sbatch printed %q and no job id, so %w", r.stdout, backend.ErrUnknownOutcome)
	case native != "" || isUnreachable(r.err):
		return run.Receipt{}, fmt.Errorf("%w; %w", r.err, backend.ErrUnknownOutcome)
	case r.isRefusal():
		return run.Receipt{}, problem.Errorf(problem.SlurmRequestInvalid, "Slurm refused the job: %s", r.complaint()).
			WithFix("`sortie check` prints the batch script, and `sortie ls` what you have queued")
	}
	return run.Receipt{}, r.err
}

// Release implements backend.Backend.
func (b *Backend) Release(ctx context.Context, k run.Key) error {
	// Asking first finds a job whose id was never learnt, and spares one that has since got this id.
	q, err := b.queueOf(ctx, k)
	if err != nil {
		return err
	}
	jobs, err := q.list(ctx)
	if err != nil {
		return err
	}

	var ids []string
	for _, j := range jobs {
		if j.belongsTo(k) && j.status().Phase != run.PhaseEnded {
			ids = append(ids, j.id)
		}
	}
	if len(ids) == 0 {
		return nil
	}

	_, err = q.tools.output(ctx, "scancel", onCluster(q.cluster, ids...)...)
	return err
}
