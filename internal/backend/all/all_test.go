package all

import (
	"encoding/json"
	"testing"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/mem"
	"github.com/sortie/sortie/test/testenv"
)

func TestEveryKindIsCompleteAndFoundByName(t *testing.T) {
	for _, kind := range Kinds {
		found, err := Get(kind.Name)
		testenv.Must(t, err)
		if found.Traits != kind.Traits {
			t.Errorf("two kinds are called %s", kind.Name)
		}
		// Traits that are all zero would pass for those of a plan that was stored without any.
		if kind.Open == nil || kind.Join == nil || kind.Polling.Min == 0 || kind.Traits == (plan.Traits{}) {
			t.Errorf("%s lacks Open, Join, Polling or Traits", kind.Name)
		}
		if kind.Traits.PlatformStartsNodes && (kind.Arch == "" || kind.Provider == "") {
			t.Errorf("%s starts its nodes, and lacks Arch or Provider", kind.Name)
		}
		if kind.Traits.HidesNodes() && kind.ShellAdvice == nil {
			t.Errorf("%s hides its nodes, and lacks ShellAdvice", kind.Name)
		}
	}
	if _, err := Get("mainframe"); !problem.Has(err, problem.BadTarget) {
		t.Errorf("an unknown kind gives %v", err)
	}
}

func TestKeysAreListedOnce(t *testing.T) {
	counts := map[string]int{}
	for _, key := range Keys() {
		counts[key.Name]++
	}
	for _, name := range []string{"partition", "project", "zone", "endpoint"} {
		if counts[name] != 1 {
			t.Errorf("%s is listed %d times", name, counts[name])
		}
	}
}

func config(t *testing.T, entry string) backend.Config {
	var c backend.Config
	testenv.Must(t, json.Unmarshal([]byte(entry), &c))
	return c
}

func TestIsSamePlace(t *testing.T) {
	for _, c := range []struct {
		a, b string
		want bool
	}{
		{`{"kind":"ssh","host":"a","root":"/r","name":"old"}`, `{"kind":"ssh","host":"a","root":"/r","name":"new"}`, true},
		{`{"kind":"ssh","host":"a","root":"/r"}`, `{"kind":"ssh","host":"b","root":"/r"}`, false},
		{`{"kind":"ssh","host":"a","root":"/r"}`, `{"kind":"ssh","host":"a","root":"/s"}`, false},
		{`{"kind":"ssh","host":"a","root":"/r"}`, `{"kind":"slurm","host":"a","root":"/r"}`, false},
		{`{"kind":"local","root":"/r"}`, `{"kind":"local","root":"/moved"}`, true},
		{`{"kind":"gce","google":{"project":"p"}}`, `{"kind":"gce","google":{"project":"q"}}`, false},
		{`{"kind":"mainframe"}`, `{"kind":"mainframe"}`, false},
	} {
		if got := IsSamePlace(config(t, c.a), config(t, c.b)); got != c.want {
			t.Errorf("%s and %s give %v", c.a, c.b, got)
		}
	}
}

func TestPlanWithoutTraitsGetsThoseOfItsKind(t *testing.T) {
	const id = "1t6qtcwern5m"
	for stored, want := range map[plan.Traits]plan.Traits{
		{}:                Local.Traits,
		{IsOffline: true}: {IsOffline: true},
	} {
		s := &mem.Store{}
		p := plan.Plan{ID: id, Target: plan.Target{Kind: Local.Name, Traits: stored}, Roles: []plan.Role{{}}}
		testenv.Must(t, store.PutJSON(t.Context(), s, run.Folder(id).Plan(), p))
		read, err := Runs(s).Plan(t.Context(), id)
		testenv.Must(t, err)
		if read.Target.Traits != want || !IsOf(read.Target, Local) {
			t.Errorf("the traits %+v are read as %+v", stored, read.Target.Traits)
		}
	}
}
