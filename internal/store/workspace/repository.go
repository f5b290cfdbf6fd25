package workspace

import (
	"fmt"
	"path/filepath"

	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/store/gitrepo"
	"github.com/sortie/sortie/internal/store/snapshot"
)

// AddRepositories lets git work in each working folder below dir, once Fill has put the code there.
func (g Given) AddRepositories(p *plan.Plan, code []snapshot.Entry, dir string) error {
	for _, folder := range g.Folders {
		if err := gitrepo.Write(filepath.Join(dir, folder), p, code); err != nil {
			return fmt.Errorf("the job's .git folder: %w", err)
		}
	}
	return nil
}
