package supply

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/snapshot"
	"github.com/sortie/sortie/internal/testenv"
	"github.com/sortie/sortie/internal/text"
)

func TestSourcesAreWhatTheFilesName(t *testing.T) {
	for line, want := range map[string]string{
		"numpy":                          "",
		"-r req/main.txt":                "",
		"-r ../base.txt # shared":        "base.txt|lib/a.py",
		`-r "gpu extras (1).txt"`:        "req/gpu extras (1).txt",
		`-r ../my\ lists/more.txt`:       "my lists/more.txt",
		"--find-links './my lists'":      "my lists/more.txt|my lists/notes.md",
		"x @ file:./my%20lists/more.txt": "my lists/more.txt",
		"--find-links .":                 "req/gpu extras (1).txt",
	} {
		files := map[text.Raw]string{
			"req/main.txt": line, "req/gpu extras (1).txt": "", "base.txt": "./lib", "lib/a.py": "./train.py", "train.py": "",
			"my lists/more.txt": "", "my lists/notes.md": "",
		}
		var entries []snapshot.Entry
		for name := range files {
			entries = append(entries, snapshot.Entry{Path: name, Kind: snapshot.Regular})
		}
		sources, err := sourcesOf(plan.Environment{Requirements: "req/main.txt"}, nil, entries, func(e snapshot.Entry) ([]byte, error) { return []byte(files[e.Path]), nil })
		testenv.Must(t, err)
		_, hasOwn := sources["req/main.txt"]
		delete(sources, "req/main.txt")
		if got := strings.Join(slices.Sorted(maps.Keys(sources)), "|"); got != want || !hasOwn {
			t.Errorf("%s gives %s, want %s", line, got, want)
		}
	}
}
