package target

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/store/dir"
)

// A Space is a folder of a host, and the room in it.
type Space struct {
	// Name is the folder as a target would spell it, such as $SCRATCH.
	Name     string `json:"name"`
	Path     string `json:"path"`
	Writable bool   `json:"writable"`
	// Free is the filesystem's, and knows nothing of quotas.
	Free int64 `json:"free"`
}

// scratchPlaces is where sites put a user's large, lasting files, the likeliest first.
// $TMPDIR and a bare /scratch are left out, since each node usually has its own.
var scratchPlaces = []string{
	"$SCRATCH", "$PSCRATCH", "$CSCRATCH", "$VSC_SCRATCH", "$GLOBAL_SCRATCH", "$SCRATCH_DIR",
	"~/scratch",
	"/scratch/$USER", "/scratch/users/$USER", "/scratch/user/$USER",
	"/global/scratch/$USER", "/global/scratch/users/$USER",
	"/lustre/scratch/$USER", "/gpfs/scratch/$USER",
	"$WORK", "/work/$USER",
}

// findScratch returns those of scratchPlaces that exist, each folder once.
func findScratch(login shell.Environ, home string) []Space {
	loginEnv := func() (shell.Environ, error) { return login, nil }
	seen := map[string]bool{}
	var found []Space
	for _, name := range scratchPlaces {
		folder, err := resolvePath(name, loginEnv)
		if err != nil {
			continue
		}
		resolved, err := filepath.EvalSymlinks(folder)
		if err != nil || seen[resolved] {
			continue
		}
		if info, err := os.Stat(resolved); err != nil || !info.IsDir() {
			continue
		}
		// Unless it is a link that leads out of the home folder, it is under the home's own quota.
		if strings.HasPrefix(name, "~") && isBelow(folder, home) {
			continue
		}
		seen[resolved] = true
		found = append(found, measureSpace(name, folder))
	}
	return found
}

func measureSpace(name, folder string) Space {
	space := Space{Name: name, Path: folder}
	if tryWriting(folder) != nil {
		return space
	}
	free, err := dir.Store(folder).Free()
	space.Free = free
	space.Writable = err == nil
	return space
}
