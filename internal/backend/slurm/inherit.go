package slurm

import (
	"context"
	"os"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/lib/text"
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
	// Values has the other variables to put back, which the login has changed.
	// A module that stayed in LOADEDMODULES would not be loaded again, and would be missing from the PATH.
	Values map[string]text.Raw `json:"values,omitempty"`
}

func inheritedKey(k run.Key) string { return run.Folder(k.Run).Launch() + "/inherited" }

// recordInherited stores the list for dropInherited.
func (b *Backend) recordInherited(ctx context.Context, r backend.Request) error {
	env, err := b.tools.env()
	if err != nil {
		return err
	}

	// Slurm, or the site's prolog, sets these anew.
	env = env.Without("SLURM_*", "TMPDIR").Without(gpuVariables...)
	list := inherited{Path: b.jobEnv["PATH"], Values: map[string]text.Raw{}}
	for name, value := range env.Without("PATH").Without(r.Withheld...) {
		before, isKept := b.jobEnv[name]
		if !isKept {
			list.Names = append(list.Names, name)
		} else if before != value {
			list.Values[name] = text.Raw(before)
		}
	}
	return store.PutJSON(ctx, b.store, inheritedKey(r.Key), list)
}

// dropInherited removes the listed variables from this process, and puts back the listed values.
func dropInherited(ctx context.Context, s store.Store, k run.Key) {
	var list inherited
	if err := store.GetJSON(ctx, s, inheritedKey(k), &list); err != nil {
		return // The job is better run with too many variables than not at all.
	}

	// These cannot fail, since all of it came from an environment.
	for _, name := range list.Names {
		_ = os.Unsetenv(name)
	}
	for name, value := range list.Values {
		_ = os.Setenv(name, string(value))
	}
	_ = os.Setenv("PATH", list.Path)
}
