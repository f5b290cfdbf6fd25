package importer

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/project/jobfile"
)

// dropInvalid loads the job as `sortie run` would, and lists and removes the
// values that it refuses. So no converter needs to repeat the job file's rules.
func (c *conversion) dropInvalid() error {
	dir, err := os.MkdirTemp("", "sortie-import-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "job.yaml")
	for {
		yaml, owners := c.job.render()
		if err := os.WriteFile(path, []byte(yaml), 0o600); err != nil {
			return err
		}
		_, problems := jobfile.Load(path, jobfile.Flags{Command: []string{"true"}})
		dropped, err := c.dropRefused(path, owners, problems)
		if !dropped { // otherwise the error may go away with what was dropped
			return err
		}
	}
}

// dropRefused drops the entry at each line that has a problem. The problems that name no line make up the error.
func (c *conversion) dropRefused(path string, owners []*entry, problems problem.List) (dropped bool, err error) {
	for _, p := range problems {
		// This copy lies apart from its workdir, and the user's shell may have other variables when it runs.
		if p.Severity == problem.Warning || p.ID == problem.FileNotFound || p.ID == problem.MissingEnv {
			continue
		}
		where, message, _ := strings.Cut(strings.TrimPrefix(p.Message, path+":"), ": ")
		line, _ := strconv.Atoi(where)
		if line <= 0 || line > len(owners) {
			p.Message = c.file + " cannot become a job file: " + p.Message
			err = errors.Join(err, p)
			continue
		}
		owners[line-1].dropped = true
		dropped = true
		c.lose(noLine, "%s; %s", message, p.Fix)
	}
	return dropped, err
}
