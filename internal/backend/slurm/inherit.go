package slurm

import (
	"context"
	"os"

	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
)

// inherited lists the variables that a job gets from sbatch and must not keep.
//
// A job must start as a fresh login would, but it inherits the variables that
// sbatch ran with, and sbatch, or a site's wrapper of it, may need them all.
// --export=NONE breaks srun and --export-file is missing from Slurm 23.11, so
// the submit lists what is to go, and the leader drops it.
type inherited struct {
	Names []string `json:"names"`
	// Path is the PATH to put back.
	Path string `json:"path"`
}

func inheritedKey(k run.Key) string { return run.Folder(k.Run).Launch() + "/inherited" }

// recordInherited stores the list for dropInherited.
func (b *Backend) recordInherited(ctx context.Context, k run.Key) error {
	env, err := b.tools.env()
	if err != nil {
		return err
	}

	// Slurm, or the site's prolog, sets these anew.
	env = env.Without("SLURM_*", "CUDA_VISIBLE_DEVICES", "TMPDIR")
	list := inherited{Path: b.jobEnv["PATH"]}
	for name := range env {
		if _, isKept := b.jobEnv[name]; !isKept {
			list.Names = append(list.Names, name)
		}
	}
	return store.PutJSON(ctx, b.store, inheritedKey(k), list)
}

// dropInherited removes the listed variables from this process.
func dropInherited(ctx context.Context, s store.Store, k run.Key) {
	var list inherited
	if err := store.GetJSON(ctx, s, inheritedKey(k), &list); err != nil {
		return // The job is better run with too many variables than not at all.
	}

	// These cannot fail, since all of it came from an environment.
	for _, name := range list.Names {
		_ = os.Unsetenv(name)
	}
	_ = os.Setenv("PATH", list.Path)
}
