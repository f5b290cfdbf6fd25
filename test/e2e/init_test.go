//go:build e2e && linux

package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/sortie/sortie/test/testenv"
)

func TestInitWritesAJobThatRuns(t *testing.T) {
	everywhere(t, func(t *testing.T, u *user) {
		u.write(map[string]string{
			`it's "a": #1 $fit.py`: "print(open('data/rows.csv').read())",
			"data/rows.csv":        "1,2,3",
			".gitignore":           "data/",
		})
		u.ok("init").prints("").says("found the entry script", "found data/", "next: `sortie run`")
		u.ok("check", "--on", "there")
		u.ok("run", "--on", "there").prints("1,2,3\n")

		read := func() string {
			content, err := os.ReadFile(filepath.Join(u.dir, "sortie.yaml"))
			testenv.Must(t, err)
			return string(content)
		}
		first := read()
		u.write(map[string]string{"train.py": ""})
		u.try("init").exits(1).says("already has a job file", "fix:")
		equal(t, "the job file", read(), first)
	}, "local", "slurm")
}
