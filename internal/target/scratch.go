package target

import (
	"os"
	"path/filepath"
	"slices"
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
	"$SCRATCH", "$PSCRATCH", "$CSCRATCH", "$VSC_SCRATCH", "$GLOBAL_SCRATCH", "$SCRATCH_DIR", "~/scratch",
	"/scratch/$USER", "/scratch/users/$USER", "/scratch/user/$USER", "/global/scratch/$USER", "/global/scratch/users/$USER",
	"/lustre/scratch/$USER", "/gpfs/scratch/$USER", "$WORK", "/work/$USER",
}

// findScratch returns those of scratchPlaces that exist, each folder once.
func findScratch(login shell.Environ, home string) (found []Space) {
	var seen []string
	for _, name := range scratchPlaces {
		path, err := resolveRoot(name, func() (shell.Environ, error) { return login, nil })
		if err != nil {
			continue
		}
		resolved, _ := filepath.EvalSymlinks(path) // if it fails, so does the next line
		if info, err := os.Stat(resolved); err != nil || !info.IsDir() || slices.Contains(seen, resolved) {
			continue
		}
		if strings.HasPrefix(name, "~") && isBelow(path, home) { // a plain folder, under the home's own quota
			continue
		}
		seen = append(seen, resolved)
		space := Space{Name: name, Path: path}
		if err = tryWriting(path); err == nil {
			space.Free, err = dir.Store(path).Free()
		}
		space.Writable = err == nil
		found = append(found, space)
	}
	return found
}
