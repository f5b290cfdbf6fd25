//go:build unix

package slurm

import (
	"testing"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
)

func TestSurveyDescribesTheCluster(t *testing.T) {
	f := newFakeSlurm(t)
	f.on("sacctmgr --noheader --parsable2 show associations user=alice", reply{stdout: "lab|high\ncourse|\nlab|low\n"})
	f.on("sacctmgr --noheader --parsable2 show user name=alice", reply{stdout: "alice|lab\n"})

	overview, problems := f.Survey(t.Context(), plan.Target{})
	equal(t, "the problems", spelledOut(problems), "")
	equal(t, "the overview", overview, &backend.Overview{
		Version: "23.11.4",
		Partitions: []backend.Partition{
			{
				Name:    "cpu",
				Default: true,
				Up:      true,
				MaxTime: 72 * time.Hour,
				Nodes:   []string{"100 nodes with 48 CPUs, 187.5 GB"},
			},
			{
				Name: "gpu",
				Up:   true,
				Nodes: []string{
					"2 nodes with 16 CPUs, 125 GB, 2 a10 GPUs, 4 nvidia_a100-sxm4-80gb GPUs",
					"5 nodes with 8 CPUs, 62.5 GB, 4 GPUs",
				},
			},
		},
		Accounts:       []string{"course", "lab"},
		DefaultAccount: "lab",
	})
}

func TestSurveyOfAHostWithoutSlurm(t *testing.T) {
	host := &backend.Host{LoginEnv: func() (shell.Environ, error) { return shell.Environ{"PATH": t.TempDir()}, nil }}
	overview, problems := Kind.Detect(t.Context(), plan.Target{}, host, "")
	if overview != nil || !problem.Has(problems, problem.CommandNotFound) {
		t.Errorf("it gives %+v and %v", overview, problems)
	}
}

func TestRunsBelongToTheClusterThatTookThem(t *testing.T) {
	f := newFakeSlurm(t)
	options := f.Locate(t.Context(), plan.Target{})
	equal(t, "the cluster", options.Text("cluster"), "tiger at head:6817")

	for _, c := range []struct {
		cluster string
		result  *run.Result
		isOwn   bool
	}{
		{cluster: "tiger at head:6817", isOwn: true},
		{cluster: "", isOwn: true},
		{cluster: "tiger at old-head:6817"},
		{cluster: "tiger at old-head:6817", result: &run.Result{}, isOwn: true},
		{cluster: "tig at head:6817", result: &run.Result{}},
	} {
		p := leastPlan()
		p.Target = targetWith(targetOptions{Cluster: c.cluster})
		err := f.CheckPlace(t.Context(), &run.Record{Plan: p, Result: c.result})
		if c.isOwn && err != nil || !c.isOwn && !problem.Has(err, problem.WrongHost) {
			t.Errorf("%+v gives %v", c, err)
		}
	}
	f.onlyCall(t, "scontrol show config")
}
