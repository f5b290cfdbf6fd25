package target

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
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
	// IsShared is set if the folder is a project's, in which each user needs a folder.
	IsShared bool `json:"is_shared,omitempty"`
}

// Root returns the root that a target would have in this space.
func (s Space) Root() string {
	if s.IsShared {
		return s.Name + "/$USER/sortie"
	}
	return s.Name + "/sortie"
}

// FirstWritable returns the best of some spaces that can be used, if there is one.
func FirstWritable(spaces []Space) (Space, bool) {
	i := slices.IndexFunc(spaces, func(space Space) bool { return space.Writable })
	if i < 0 {
		return Space{}, false
	}
	return spaces[i], true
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

// projectPlaces is the same for sites that give the space to projects. The star stands for a project's name.
var projectPlaces = []string{"/scratch/*", "/scratch/project/*", "/p/scratch/*", "/lustre/orion/*/scratch/$USER"}

// findScratch returns the user's own scratch spaces that exist, and then those of some projects. Each folder comes once.
func findScratch(login shell.Environ, projects []string) []Space {
	var places []Space
	for _, name := range scratchPlaces {
		places = append(places, Space{Name: name})
	}
	for _, project := range projects {
		if !projectName().MatchString(project) {
			continue
		}
		for _, pattern := range projectPlaces {
			name := strings.Replace(pattern, "*", project, 1)
			places = append(places, Space{Name: name, IsShared: !strings.HasSuffix(name, "$USER")})
		}
	}

	loginEnv := func() (shell.Environ, error) { return login, nil }
	seen := map[string]bool{}
	var found []Space
	for _, space := range places {
		folder, err := resolvePath(space.Name, loginEnv)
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
		if strings.HasPrefix(space.Name, "~") && isInHome(folder) {
			continue
		}
		seen[resolved] = true
		space.Path = folder
		found = append(found, measure(space))
	}
	return found
}

var projectName = text.Pattern(`^\w[\w.-]*$`)

// projectsOf returns the names that the user's projects may have: the target's account, and then the user's groups.
func projectsOf(ctx context.Context, t plan.Target) []string {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	// A static program cannot ask a site's directory service for the names itself. If id fails, there are none.
	groups, _, _ := process.Output(ctx, exec.Command("id", "-Gn"))
	return append([]string{t.Options.Text("account")}, strings.Fields(groups)...)
}

func measure(space Space) Space {
	if tryWriting(space.Path) != nil {
		return space
	}
	free, err := dir.Store(space.Path).Free()
	space.Free = free
	space.Writable = err == nil
	return space
}

func isInHome(folder string) bool {
	home, _ := os.UserHomeDir() // Without one, nothing is in it.
	return isBelow(folder, home)
}

// fillsHome reports whether a folder lies in the home folder, and not in scratch space there.
func fillsHome(folder dir.Store, scratch []Space) bool {
	holdsIt := func(space Space) bool { return isBelow(string(folder), space.Path) }
	return isInHome(string(folder)) && !slices.ContainsFunc(scratch, holdsIt)
}

// checkRootInHome warns if jobs would work in a cluster's home folder, although there is scratch space elsewhere.
func (s *Site) checkRootInHome(ctx context.Context, t plan.Target) problem.List {
	if !s.config.Traits.HasLoginNode || !isInHome(string(s.root)) {
		return nil
	}
	login, err := s.host.LoginEnv()
	if err != nil {
		return nil //nolint:nilerr // The other checks say so.
	}

	isAtHome := func(space Space) bool { return isInHome(space.Path) }
	scratch, exists := FirstWritable(slices.DeleteFunc(findScratch(login, projectsOf(ctx, t)), isAtHome))
	if !exists {
		return nil
	}
	return problem.List{
		problem.Warnf(problem.RootInHome, "the job works in your home folder on %s, which sites keep small", t.Name).
			WithFix("give the target `root: %s`", scratch.Root()),
	}
}
