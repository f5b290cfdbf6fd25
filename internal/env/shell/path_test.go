//go:build unix

package shell

import (
	"errors"
	"testing"

	"github.com/sortie/sortie/test/testenv"
)

func TestPathsExpand(t *testing.T) {
	t.Setenv("HOME", "/home/a")
	environ := func() (Environ, error) { return Environ{"SCRATCH": "/scratch/a $b", "SET": "v2", "EMPTY": ""}, nil }
	for given, want := range map[string]string{
		"~":                 "/home/a",
		"~/data/":           "/home/a/data",
		"data":              "/home/a/data",
		"$SCRATCH/x":        "/scratch/a $b/x",
		"/data/${SET}_full": "/data/v2_full",
		"/cost$$5":          "/cost$5",
	} {
		got, err := ExpandPath(given, environ)
		testenv.Must(t, err)
		testenv.Equal(t, given, got, want)
	}

	for _, name := range []string{"EMPTY", "UNSET"} {
		if _, err := ExpandPath("$"+name+"/data", environ); !errors.Is(err, UnsetError{Name: name}) {
			t.Errorf("$%s gives %v", name, err)
		}
	}
}
