package index

import (
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/test/testenv"
)

func TestRowsAlwaysEqualTheEntries(t *testing.T) {
	x := Index(t.TempDir())
	var entries []Entry
	for i := range digestSlack + 5 {
		e := Entry{Run: run.Summary{ID: plan.NewID(time.Now().Add(time.Duration(-i) * time.Hour)), Name: fmt.Sprintf("a\t\"%d\n", i), State: run.Succeeded}}
		if i == 0 {
			e.Run.State = run.Running
		}
		entries = append(entries, e)
		testenv.Must(t, x.Put(e))
	}
	check := func(when string) {
		t.Helper()
		for range 2 { // the second time from the digest
			rows, err := x.Rows()
			if err != nil || !slices.EqualFunc(rows, entries, func(r Row, e Entry) bool { return r == e.row() }) {
				t.Fatalf("%s: %v, %v", when, rows, err)
			}
		}
	}
	check("at first")
	digest, err := os.ReadFile(x.digest())
	testenv.Must(t, err)
	testenv.Must(t, os.WriteFile(x.digest(), digest[:len(digest)-5], 0o600))
	check("with a digest that is cut short")
	for i, state := range []run.State{run.Failed, run.Running, run.Lost} {
		entries[i].Run.State = state
		testenv.Must(t, x.Put(entries[i]))
		check("once a run is " + string(state))
	}
	testenv.Must(t, x.Remove(entries[7].Run.ID))
	entries = slices.Delete(entries, 7, 8)
	check("once a run is removed")
	if e, err := x.Find(entries[9].Run.Name, Scope{}); err != nil || e.Run.ID != entries[9].Run.ID {
		t.Errorf("its name finds %v, %v", e, err)
	}
}

func TestAnEntryKeepsNoSetupAndGetsItsKindsTraits(t *testing.T) {
	x := Index(t.TempDir())
	e := Entry{Run: run.Summary{ID: "aa0000000000"}}
	e.Where.Kind = "slurm"
	e.Where.Host = "cedar"
	e.Where.Setup.Envs = []plan.Env{plan.Literal("TOKEN", "hidden")}
	testenv.Must(t, x.Put(e))

	got, err := x.Get(e.Run.ID)
	if err != nil || got.Where.Host != "cedar" || got.Where.Setup.Envs != nil || !got.Where.Traits.HasLoginNode {
		t.Errorf("it comes back as %+v, %v", got.Where, err)
	}
}

func TestADamagedEntryHidesNoOther(t *testing.T) {
	x := Index(testenv.Dir(t, map[string]string{"ab0000000000.json": "{"}))
	testenv.Must(t, x.Put(Entry{Run: run.Summary{ID: "aa0000000000"}}))
	if rows, err := x.Rows(); len(rows) != 1 || !problem.Has(err, problem.DamagedFile) {
		t.Errorf("the rows are %v, %v", rows, err)
	}
	if e, err := x.Find("latest", Scope{}); !problem.Has(err, problem.DamagedFile) {
		t.Errorf("the newest is damaged, and latest gives %q, %v", e.Run.ID, err)
	}
}

func TestAnEntryKeepsOnlyTheOptionsThatLeadToItsRun(t *testing.T) {
	x := Index(t.TempDir())
	e := Entry{Run: run.Summary{ID: plan.NewID(time.Now())}}
	e.Where.Options = plan.Options{
		"google":         []byte(`{"project":"lab"}`),
		"sbatch_options": []byte(`["--export=TOKEN=hidden"]`),
	}
	testenv.Must(t, x.Put(e))

	stored, err := x.Get(e.Run.ID)
	testenv.Must(t, err)
	if options := stored.Where.Options; len(options) != 1 || options["google"] == nil {
		t.Errorf("it has the options %s", options)
	}
}
