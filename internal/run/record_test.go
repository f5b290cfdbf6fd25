package run

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/test/testenv"
)

// put stores a value as it is.
func put(t *testing.T, s store.Store, key, value string) {
	t.Helper()
	testenv.Must(t, s.Put(t.Context(), key, store.Bytes([]byte(value))))
}

// storedRun returns a store that holds the plan of a run, and nothing else.
func storedRun(t *testing.T, p *plan.Plan) (store.Store, Folder) {
	s := dir.Store(t.TempDir())
	testenv.Must(t, store.PutJSON(t.Context(), s, Folder(p.ID).Plan(), p))
	return s, Folder(p.ID)
}

func plainPlan() *plan.Plan {
	main := plan.Role{Name: "main", Nodes: 1, ProcsPerNode: 1, Command: plan.Command{Script: "train"}}
	return &plan.Plan{ID: "r", Roles: []plan.Role{main}}
}

// Stored runs have these keys, so none of them may change.
func TestKeys(t *testing.T) {
	const f, trial = Folder("r"), Folder("r.3")
	for want, got := range map[string]string{
		"runs/r/plan.json":                  f.Plan(),
		"runs/r/launches/1/builder":         f.Builder(),
		"runs/r/launches/1/fate":            f.Fate(),
		"runs/r/launches/1/request":         f.Request(),
		"runs/r/launches/1/runner.log":      f.RunnerLog(),
		"runs/r/launches/1/call":            f.Call(0),
		"runs/r/launches/1/call.2":          f.Call(2),
		"runs/r/attempts/2/claim":           f.Attempt(2),
		"runs/r/attempts/2/events/lead":     f.Events(2),
		"runs/r/attempts/2/answers/1":       f.Answer(2, 1),
		"runs/r/attempts/2/doors/1":         f.AttachEndpoint(2, 1),
		"runs/r/attempts/2/excuses":         f.JoinErrors(2),
		"runs/r/attempts/2/logs/main.4":     f.Log(2, plan.Process{Role: "main", Index: 4}),
		"runs/r/attempts/2/metrics/1":       f.MetricsOf(2, 1),
		"runs/r/attempts/2/metrics.1.jsonl": f.MetricsFile(2, 1),
		"runs/r/staged":                     f.Staged(),
		"runs/r/collected":                  f.Collected(),
		"runs/r/trials/3.json":              f.Trial(3),
		"runs/r/trials/3/saves":             trial.Saves(),
		"runs/r/trials/3/result.json":       trial.Result(),
		"runs/r/secrets":                    trial.Secrets(),
		"runs/r/supplies.1.json":            trial.Supplies(1),
		"runs/r/launches/1/owner":           trial.Owner(),
	} {
		testenv.Equal(t, "the key", got, want)
	}
	testenv.Equal(t, "whether a run's secrets are known", IsSecrets("runs/r/secrets"), true)
	testenv.Equal(t, "whether a job's file passes for them", IsSecrets("runs/r/job/secrets"), false)
}

func TestRefreshReadsOnlyWhatIsWholeAndNew(t *testing.T) {
	s, f := storedRun(t, plainPlan())
	const started = `{"kind":"started"}` + "\n"
	put(t, s, f.Waited(), "Priority")
	put(t, s, f.Result(), "") // It is claimed, and not yet filled.
	put(t, s, f.Events(1), started+`{"kind":"en`)
	r, err := Read(t.Context(), s, "r")
	testenv.Must(t, err)
	testenv.Equal(t, "the result", r.Result, nil)
	testenv.Equal(t, "the reason for waiting", r.Waited, "Priority")
	testenv.Equal(t, "events", len(r.Current()), 1)

	put(t, s, f.Events(1), started+`{"kind":"ended"}`+"\n")
	put(t, s, f.Events(2), started)
	put(t, s, f.Cancel(), "")
	testenv.Must(t, r.Refresh(t.Context(), s))
	testenv.Equal(t, "attempts", len(r.Attempts), 2)
	testenv.Equal(t, "events of the first", len(r.Attempts[0]), 2)
	testenv.Equal(t, "whether it is cancelled", r.Facts(Routine).Cancelled, true)
}

func TestAPlanThatCannotBeReadIsExplained(t *testing.T) {
	s, _ := storedRun(t, plainPlan())
	testenv.Must(t, store.PutJSON(t.Context(), s, Folder("copy").Plan(), plainPlan()))
	put(t, s, Folder("torn").Plan(), "{")

	reader := Reader{Store: s}
	_, err := reader.Record(t.Context(), "gone")
	testenv.Equal(t, "a missing plan", problem.First(err).ID, problem.RunNotFound)
	for _, id := range []string{"copy", "torn"} {
		_, err := reader.Record(t.Context(), id)
		testenv.Equal(t, id, problem.First(err).ID, problem.DamagedFile)
	}
}

func TestTheReaderGivesAnOldPlanItsTraits(t *testing.T) {
	s, _ := storedRun(t, plainPlan())
	traits := plan.Traits{MayEvict: true}
	reader := Reader{Store: s, TraitsOf: func(plan.Target) plan.Traits { return traits }}
	r, err := reader.Record(t.Context(), "r")
	testenv.Must(t, err)
	testenv.Equal(t, "the traits", r.Plan.Target.Traits, traits)
}

func TestTheOwnerNamesTheJobAndTheReceiptItsCluster(t *testing.T) {
	r := &Record{Plan: &plan.Plan{ID: "r.2"}, Receipt: &Receipt{Native: "7;east"}}
	testenv.Equal(t, "by the receipt", r.Key(), Key{Run: "r", Native: "7;east"})
	r.Owner = &Owner{Native: "8"}
	testenv.Equal(t, "by both", r.Key().Native, "8;east")
	r.Receipt = nil
	testenv.Equal(t, "by the owner", r.Key().Native, "8")
}

func TestTheFirstResultStandsAndTheSecretsGo(t *testing.T) {
	s, f := storedRun(t, plainPlan())
	ctx := t.Context()
	hasSecrets := func() bool {
		found, err := store.Exists(ctx, s, f.Secrets())
		testenv.Must(t, err)
		return found
	}
	put(t, s, f.Secrets(), "token")

	testenv.Must(t, Conclude(ctx, s, "r.1", Result{}))
	testenv.Equal(t, "whether the secrets outlast a trial", hasSecrets(), true)
	testenv.Must(t, Conclude(ctx, s, f, Result{Outcome: Outcome{Message: "first"}}))
	testenv.Equal(t, "whether they outlast the run", hasSecrets(), false)

	testenv.Equal(t, "whether a second is refused", errors.Is(Conclude(ctx, s, f, Result{}), fs.ErrExist), true)
	testenv.Must(t, EnsureConcluded(ctx, s, f, Result{}))
	r, err := Read(ctx, s, "r")
	testenv.Must(t, err)
	testenv.Equal(t, "the result", r.Result.Message, "first")
}

func TestATrialIsCancelledWithItsSweep(t *testing.T) {
	s, f := storedRun(t, plainPlan())
	put(t, s, f.Cancel(), "")
	cancelled, err := IsCancelled(t.Context(), s, "r.1")
	testenv.Must(t, err)
	testenv.Equal(t, "whether it is cancelled", cancelled, true)
}

func TestABuildIsNoAttemptWithMetrics(t *testing.T) {
	s, f := storedRun(t, plainPlan())
	put(t, s, f.Log(0, plan.Builder), "")
	put(t, s, f.Attempt(1), "")
	folders, err := f.MetricsFolders(t.Context(), s)
	testenv.Must(t, err)
	testenv.Equal(t, "the folders", fmt.Sprint(folders), "[runs/r/attempts/1/metrics]")
}

func TestFormatOneFiles(t *testing.T) {
	s, f := storedRun(t, plainPlan())
	put(t, s, f.Key("work.json"), `{"entries":[{"path":"go.sh","executable":true}]}`)
	put(t, s, f.Key("work.1.json"), `{"entries":[{"path":"d","dir":true}]}`)
	put(t, s, f.Key("outputs.json"), `{"entries":[{"path":"m","modified":"2026-01-01T00:00:00Z"}]}`)
	put(t, s, f.Key("outputs.1.json"), `{"entries":[{"path":"m","modified":"2026-01-02T00:00:00Z"}]}`)
	listing, err := FormatOneFiles(t.Context(), s, f)
	testenv.Must(t, err)

	var files []string
	for _, e := range listing.Entries {
		files = append(files, fmt.Sprintf("%s %o %s", e.Path, e.Mode, e.Key))
	}
	slices.Sort(files)
	testenv.Equal(t, "the files", strings.Join(files, "\n"),
		"outputs/m 666 runs/r/outputs.1/m\nwork.1/d 777 \nwork/go.sh 777 runs/r/work/go.sh")
}
