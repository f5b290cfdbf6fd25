package jobfile

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/sortie/sortie/test/testenv"
)

func FuzzJobFile(f *testing.F) {
	examples, _ := filepath.Glob("../../../examples/*/sortie.yaml")
	for _, path := range examples {
		source, err := os.ReadFile(path)
		testenv.Must(f, err)
		f.Add(string(source))
	}
	for _, source := range []string{"roles: {}", "roles: &a {x: *a}", "<<: [1]", "\xff\xfer\x00", "sweep: {params: {a: {min: 1}}}\nrun: '('"} {
		f.Add(source)
	}
	f.Fuzz(func(t *testing.T, source string) {
		job, problems := load(t, source, Flags{})
		if job == nil && problems.Err() == nil {
			t.Error("it was refused with no reason")
		}
		if job != nil && len(job.Plan.Nodes()) == 0 {
			t.Error("it was accepted with no node")
		}
	})
}
