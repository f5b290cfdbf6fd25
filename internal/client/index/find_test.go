package index

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/test/testenv"
)

func TestLatestIsTheProjectsOwn(t *testing.T) {
	x := Index(t.TempDir())
	top := t.TempDir()
	names := map[string]string{}
	// These are in order of age. The first was found by a refresh.
	for i, r := range []struct{ label, name, workdir, from string }{
		{"foreign", "old", "", ""},
		{"a", "train", "a", "a"},
		{"inner", "inner", "a/inner", "a/inner"},
		{"c", "c", "c/exp", "c"},
		{"b", "train", "ab", "ab"},
	} {
		e := Entry{Run: run.Summary{ID: plan.NewID(time.Now().Add(time.Duration(i) * time.Hour)), Name: r.name}}
		if r.workdir != "" {
			e.Workdir = text.Raw(filepath.Join(top, r.workdir))
			e.From = text.Raw(filepath.Join(top, r.from))
		}
		names[e.Run.ID] = r.label
		testenv.Must(t, x.Put(e))
	}
	for _, c := range []struct {
		ref   string
		scope Scope
		want  string
	}{
		{"latest", Scope{Dir: "a", Strict: true}, "a"},
		{"latest", Scope{Dir: "a/src"}, "a"},
		{"latest", Scope{Dir: "a/other", Top: filepath.Join(top, "a/other"), Strict: true}, ""},
		{"latest", Scope{Dir: "a/inner/src"}, "inner"},
		{"latest", Scope{Dir: "c", Strict: true}, "c"},
		{"latest", Scope{Dir: "elsewhere"}, "b"},
		{"latest", Scope{Dir: "elsewhere", Strict: true}, ""},
		{"latest", Scope{Dir: "new", IsProject: true}, "foreign"},
		{"train", Scope{Dir: "a"}, "a"},
		{"train", Scope{Dir: "elsewhere", Strict: true}, "b"},
	} {
		c.scope.Dir = filepath.Join(top, c.scope.Dir)
		if e, err := x.Find(c.ref, c.scope); names[e.Run.ID] != c.want || (err == nil) == (c.want == "") {
			t.Errorf("%+v gives %q, %v", c, names[e.Run.ID], err)
		}
	}
}

func TestPrefixesAndTrials(t *testing.T) {
	x := Index(t.TempDir())
	for id, name := range map[string]string{"aa0000000000": "v1.2", "ab0000000000": "v1"} {
		testenv.Must(t, x.Put(Entry{Run: run.Summary{ID: id, Name: name}}))
	}
	for ref, want := range map[string]string{
		"AA":   "aa0000000000",
		"aa.7": "aa0000000000.7",
		".7":   "ab0000000000.7",
		"v1.2": "aa0000000000",
		"v1.3": "ab0000000000.3",
		"a":    `"a" could be any of`,
		"b.7":  `there is no run "b.7"`,
		"":     `there is no run ""`,
	} {
		e, err := x.Find(ref, Scope{})
		if e.Run.ID != want && (err == nil || !strings.HasPrefix(err.Error(), want)) {
			t.Errorf("%q gives %q, %v", ref, e.Run.ID, err)
		}
	}
}
