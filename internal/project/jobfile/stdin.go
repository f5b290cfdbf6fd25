package jobfile

import (
	"io"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/yamlfile"
)

// Stdin is the path of a job that comes on standard input. Its own paths start at the current folder.
const Stdin = "-"

// openStdin refuses an empty input, which is what a pipe gives when the program before it has failed.
func openStdin(stdin io.Reader) (*yamlfile.File, error) {
	var data []byte
	if stdin != nil {
		var err error
		if data, err = io.ReadAll(io.LimitReader(stdin, yamlfile.MaxBytes+1)); err != nil {
			return nil, err
		}
	}
	if len(data) == 0 {
		return nil, problem.Errorf(problem.BadJobFile, "there is no job on standard input").
			WithFix("pipe one in as YAML or JSON, as in `sortie run - < job.yaml`")
	}
	return yamlfile.Parse("stdin", data)
}
