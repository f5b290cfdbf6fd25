package preflight

import (
	"os"
	"path"
	"path/filepath"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/project/files"
)

// reviewMounts checks the mounts whose source is in the project. tree may be nil.
func (r role) reviewMounts(p *plan.Plan, tree *files.Tree) (problems problem.List) {
	for _, m := range r.Mounts {
		if !m.IsInProject() {
			continue
		}
		name := path.Clean(m.Host)
		switch {
		case p.Target.Traits.PlatformStartsNodes:
			problems.Add(problem.Errorf(problem.BadValue,
				"on %s the project cannot be mounted at %s, since it is unpacked inside the container",
				p.Target.Name, m.Inside).
				WithFix("remove the mount: the job starts in the project's folder"))
		case tree == nil: // The project is not at hand.
		case !filepath.IsLocal(name) || !exists(filepath.Join(tree.Dir, name)):
			problems.Add(problem.Errorf(problem.FileNotFound, "the project has no %s to mount at %s", m.Host, m.Inside).
				WithFix("a relative path is in the project; for a path on the target, start it with / or ~/"))
		case tree.LeftOut(name) != "":
			problems.Add(problem.Errorf(problem.FileNotFound,
				"%s cannot be mounted at %s, since it is not sent: %s", m.Host, m.Inside, tree.LeftOut(name)).
				WithFix("name it under `inputs`, or add a line `!%s` to .sortieignore", name))
		}
	}
	return problems
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
