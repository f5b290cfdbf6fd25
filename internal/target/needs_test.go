//go:build unix

package target

import (
	"testing"

	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/test/testenv"
)

func TestAnOldPythonGetsAWarning(t *testing.T) {
	for _, c := range []struct {
		has  string
		spec plan.Environment
		want int
	}{
		{"3.6.15", plan.Environment{Requirements: "r.txt"}, 1},
		{"3.12.1", plan.Environment{Requirements: "r.txt"}, 0},
		{"3.6.15", plan.Environment{Requirements: "r.txt", Python: "3.12"}, 0},
		{"3.6.15", plan.Environment{}, 0},
	} {
		env := shell.Environ{"PATH": testenv.Dir(t, map[string]string{"python3": "#!/bin/sh\necho Python " + c.has})}
		if got := checkPython(t.Context(), plan.Target{}, c.spec, env); len(got) != c.want || got.Err() != nil {
			t.Errorf("%+v gives %v", c, got)
		}
	}
}
