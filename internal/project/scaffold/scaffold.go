// Package scaffold looks at a project and writes its first job file.
package scaffold

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/project/files"
	"github.com/sortie/sortie/internal/project/jobfile"
)

// A File is a new job file. Its JSON is a public format.
type File struct {
	Path string `json:"path"`
	// Run is empty if no entry script was found.
	Run string `json:"run"`
	// Environment and Inputs are as under those keys of the job file.
	Environment map[string]string `json:"environment"`
	Dockerfile  string            `json:"dockerfile"`
	Inputs      map[string]string `json:"inputs"`

	// Notes say what was found.
	Notes []string `json:"-"`
	// Warnings say what is left to do before the job can run.
	Warnings problem.List `json:"-"`

	// spareRun is a command that a comment offers in place of Run.
	spareRun string
	// spareLists are the lists of packages that a comment offers, if none is clearly the one.
	spareLists []packageList
	// hasSpareDockerfile is set if the project has a Dockerfile that the job does without.
	hasSpareDockerfile bool
}

func (f *File) note(format string, args ...any) {
	f.Notes = append(f.Notes, fmt.Sprintf(format, args...))
}

// Create writes a job file for the project in the current folder, unless it has one.
// own lists sortie's folders, which are no part of any project.
func Create(ctx context.Context, own []string) (*File, error) {
	if name := jobfile.FindDefault(); name != "" {
		return nil, alreadyThere(name)
	}
	// A job with no file has the workdir and the limits that this one will have.
	job, problems := jobfile.Load("", jobfile.Flags{Command: []string{"true"}})
	if err := problems.Err(); err != nil {
		return nil, err
	}
	f := &File{
		Path:        filepath.Join(job.Workdir, jobfile.DefaultFile),
		Environment: map[string]string{},
		Inputs:      map[string]string{},
	}
	tree, data := scanApartFromData(ctx, files.Options{Dir: job.Workdir, Exclude: own, MaxBytes: job.MaxBytes, MaxFiles: job.MaxFiles})
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	p := projectOf(tree)
	entry := p.findEntry()
	f.setRun(p, entry)
	f.setEnvironment(p, entry.file)
	f.setInputs(data)
	for _, fault := range tree.Problems {
		if fault.Severity == problem.Error { // it will stop a run, but the file is still of use
			f.Warnings.Add(fault.AsWarning())
		}
	}
	return f, writeNew(f.Path, f.render())
}

func alreadyThere(name string) error {
	return problem.Errorf(problem.JobFileExists, "this folder already has a job file, %s", name).
		WithFix("`sortie run` runs it; to start afresh, rename or delete it first")
}

func writeNew(path, content string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if errors.Is(err, fs.ErrExist) {
		return alreadyThere(filepath.Base(path))
	}
	if err != nil {
		return err
	}
	_, writeErr := file.WriteString(content)
	closeErr := file.Close()
	if err := errors.Join(writeErr, closeErr); err != nil { // half a file would block the next try
		return errors.Join(err, os.Remove(path))
	}
	return nil
}
