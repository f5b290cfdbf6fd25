package mirror

import (
	"math/rand/v2"
	"os"
	"path"
	"runtime"
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/test/testenv"
)

func TestNamesThatWindowsCannotHold(t *testing.T) {
	want := map[text.Raw]string{
		"plain/é.txt":       "plain/é.txt",
		"12:30/q?.png":      "12%3A30/q%3F.png",
		`..\up`:             "..%5Cup",
		"con.txt":           "%63on.txt",
		"console":           "console",
		"dot.":              "dot%2E",
		"space\x20":         "space%20",
		"caf\xe9":           "caf%E9",
		"Model.pt":          "Model.pt",
		"model.pt":          distinguish("model.pt", "model.pt"),
		"plain/e\u0301.txt": "plain/e\u0301.txt",
	}
	want["plain/é.txt"] = "plain/" + distinguish("é.txt", "é.txt")
	l := Listing{Entries: []Entry{{Path: "last", Link: "model.pt"}}}
	for name := range want {
		l.Entries = append(l.Entries, Entry{Path: name})
	}
	namer := Namer{Limits: Limits{Windows: true, Folds: true}}
	for _, e := range namer.Fit(l).Entries {
		if e.Link != "" && string(e.Link) != want["model.pt"] {
			t.Errorf("the link %q leads to %q", e.Path, e.Link)
		}
		if e.Link == "" && e.As != want[e.Path] {
			t.Errorf("%q becomes %q", e.Path, e.As)
		}
	}
	if len(namer.Renamed) != 9 {
		t.Errorf("it reports %q", namer.Renamed)
	}
}

func TestNoTwoNamesMeet(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	parts := []string{"a", "A", ":", "%3A", "%3a", ".x", " ", strings.Repeat("?", 60)}
	word := func() string { return parts[random.IntN(len(parts))] + parts[random.IntN(len(parts))] }
	var l Listing
	for range 2000 {
		l.Entries = append(l.Entries, Entry{Path: text.Raw(word() + "/" + word())})
	}
	namer := Namer{Limits: Limits{Windows: true, Folds: true}}
	originals := map[string]string{}
	for _, e := range namer.Fit(l).Entries {
		for given, original := range map[string]string{e.As: string(e.Path), path.Dir(e.As): path.Dir(string(e.Path))} {
			folded := strings.ToLower(given)
			other := originals[folded]
			isTaken := other != "" && other != original
			if isTaken || strings.ContainsAny(given, ":?") || len(path.Base(given)) > longestName {
				t.Fatalf("%q becomes %q, as does %q", original, given, other)
			}
			originals[folded] = original
		}
	}
}

func TestLinuxHoldsEverything(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("this is about Linux's filesystems")
	}
	root, err := os.OpenRoot(t.TempDir())
	testenv.Must(t, err)
	defer root.Close()
	limits := LimitsOf(root)
	if left, _ := os.ReadDir(root.Name()); limits != (Limits{}) || len(left) > 0 {
		t.Errorf("the limits are %+v, and finding them left %v", limits, left)
	}
}

func TestLinksAreLeftOutWhereThereAreNone(t *testing.T) {
	namer := Namer{Limits: Limits{NoLinks: true}}
	fitted := namer.Fit(Listing{Entries: []Entry{{Path: "last", Link: "a:b"}, {Path: "a:b"}}})
	if len(fitted.Entries) != 1 || fitted.Entries[0].Name() != "a:b" {
		t.Errorf("the entries are %+v", fitted.Entries)
	}
	if got := strings.Join(namer.Unlinked, ", "); got != "last -> a:b" {
		t.Errorf("it reports %q", got)
	}
}
