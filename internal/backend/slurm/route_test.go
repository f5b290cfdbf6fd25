//go:build unix

package slurm

import (
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/test/testenv"
)

func TestRunIsLookedForWhereItsTargetsVariablesLed(t *testing.T) {
	f := newFakeSlurm(t)
	p := leastPlan()
	p.Target.Setup.Envs = []plan.Env{{Name: "SLURM_CONF", Value: "/etc/${USER}.conf"}}
	testenv.Must(t, store.PutJSON(t.Context(), f.store, run.Folder(runID).Plan(), p))
	request, _ := f.prepare(t, p)
	receipt, err := f.Submit(t.Context(), request)
	testenv.Must(t, err)

	// A later command knows only the run.
	later := New(f.store, f.tools.env, nil)
	later.tools.execute = f.execute
	key := run.Key{Run: runID, Native: receipt.Native}
	testenv.Must(t, later.Release(t.Context(), key))
	for _, c := range f.calls {
		equal(t, "the settings of "+c.line, c.env["SLURM_CONF"], "/etc/alice.conf")
	}

	f.calls = nil
	_, err = later.Status(t.Context(), []run.Key{key, {Run: otherID}})
	testenv.Must(t, err)
	queries := f.callsOf("squeue")
	equal(t, "queries for two clusters", len(queries), 2)
	equal(t, "their settings", queries[0].env["SLURM_CONF"]+queries[1].env["SLURM_CONF"], "/etc/alice.conf")
}

func TestVariablesThatLeadNowhereElseAreNotStored(t *testing.T) {
	f := newFakeSlurm(t)
	p := leastPlan()
	p.Target.Setup.Envs = []plan.Env{{Name: "SBATCH_ACCOUNT", Value: "lab"}, {Name: "PATH", Value: "/for/the/job"}}
	testenv.Must(t, store.PutJSON(t.Context(), f.store, run.Folder(runID).Plan(), p))
	_, err := f.Submit(t.Context(), requestFor(p))
	testenv.Must(t, err)

	env := f.onlyCall(t, "sbatch").env
	equal(t, "the account", env["SBATCH_ACCOUNT"], "lab")
	equal(t, "whether Slurm is still on the PATH", strings.HasSuffix(env["PATH"], f.env["PATH"]), true)
	isStored, err := store.Exists(t.Context(), f.store, routeKey(runID))
	testenv.Must(t, err)
	equal(t, "whether the route is stored", isStored, false)
}
