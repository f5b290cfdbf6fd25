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
	if err := b.recordInherited(ctx, r.Key); err != nil {
		return run.Receipt{}, err
	}

	folder := b.store.Path(run.Folder(r.Key.Run).Launch())
	result := b.sbatchWithinLimit(ctx, &r, folder, submitArgs(folder, string(r.Text))...)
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
		said := strings.Join(notices(r.stderr), "; ")
		return run.Receipt{}, problem.Errorf(problem.SlurmRequestInvalid, "Slurm refused the job: %s", said).
			WithFix("`sortie check` prints the batch script, and `sortie ls` what you have queued")
	}
	return run.Receipt{}, r.err
}

// Release implements backend.Backend.
func (b *Backend) Release(ctx context.Context, k run.Key) error {
	// Asking first finds a job whose id was never learnt, and spares one that has since got this id.
	_, cluster := splitNative(k.Native)
	jobs, err := b.listQueue(ctx, cluster)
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

	_, err = b.tools.output(ctx, "scancel", onCluster(cluster, ids...)...)
	return err
}
