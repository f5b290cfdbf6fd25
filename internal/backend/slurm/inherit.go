package slurm

import (
	"context"
	"os"

	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
)

// A job must start as a fresh login would, but it inherits the variables that
// sbatch ran with, and sbatch, or a site's wrapper of it, may need them all.
// --export=NONE breaks srun and --export-file is missing from Slurm 23.11, so
// the submit lists what is to go, and the leader drops it.
type inherited struct {
	Names []string `json:"names"`
	Path  string   `json:"path"`
}

func inheritedKey(k run.Key) string { return run.Folder(k.Run).Launch() + "/inherited" }

func (b *Backend) recordInherited(ctx context.Context, k run.Key) error {
	env, err := b.tools()
	if err != nil {
		return err
	}
	list := inherited{Path: b.jobEnv["PATH"]}
	// Slurm, or the site's prolog, sets these anew.
	for name := range env.Without("SLURM_*", "CUDA_VISIBLE_DEVICES", "TMPDIR") {
		if _, kept := b.jobEnv[name]; !kept {
			list.Names = append(list.Names, name)
		}
	}
	return store.PutJSON(ctx, b.store, inheritedKey(k), list)
}

func disinherit(ctx context.Context, s store.Store, k run.Key) {
	var list inherited
	if store.GetJSON(ctx, s, inheritedKey(k), &list) != nil {
		return // the job is better run with too many variables than not at all
	}
	for _, name := range list.Names {
		_ = os.Unsetenv(name) // these names came from an environment
	}
	_ = os.Setenv("PATH", list.Path)
}
