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
	for again := true; again; {
		yaml, owners := c.job.render()
		if err := os.WriteFile(path, []byte(yaml), 0o600); err != nil {
			return err
		}
		_, problems := jobfile.Load(path, jobfile.Flags{Command: []string{"true"}})
		again, err = false, nil
		for _, p := range problems {
			where, message, _ := strings.Cut(strings.TrimPrefix(p.Message, path+":"), ": ")
			switch line, _ := strconv.Atoi(where); {
			case p.Severity == problem.Warning || p.ID == problem.MissingEnv || p.ID == "file-not-found": // the workdir is not beside this copy
			case line > 0 && line <= len(owners):
				owners[line-1].dropped, again = true, true
				c.lose(0, "%s; %s", message, p.Fix)
			default:
				p.Message = c.file + " cannot become a job file: " + p.Message
				err = errors.Join(err, p)
			}
		}
		if !again && err != nil {
			return err
		}
	}
	return nil
}
