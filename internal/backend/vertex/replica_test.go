package vertex

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/cloud/google"
	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/mem"
	"github.com/sortie/sortie/test/testenv"
)

// threePools has nodes 1 and 3 in one pool, with node 2 in the next.
func threePools() *plan.Plan {
	return &plan.Plan{
		ID:   "run",
		Time: time.Hour,
		Roles: []plan.Role{
			{Name: "a", Nodes: 2},
			{Name: "b", Nodes: 1, Resources: plan.Resources{GPUs: 1}},
			{Name: "c", Nodes: 1},
		},
	}
}

func TestReplicaFindsItsNode(t *testing.T) {
	const cluster = `{"cluster": {"workerpool0": ["first:2222"]}, "task": `
	for spec, want := range map[string]string{
		cluster + `{"type": "workerpool0", "index": 0}}`: "first:2222 0 <nil>",
		cluster + `{"type": "workerpool1", "index": 1}}`: "first:2222 3 <nil>",
		cluster + `{"type": "workerpool2", "index": 0}}`: "first:2222 2 <nil>",
		cluster + `{"type": "workerpool2", "index": 1}}`: " 0 the plan has no replica 1 of workerpool2",
		"": " 0 reading CLUSTER_SPEC: unexpected end of JSON input",
	} {
		native, number, err := findReplica(threePools(), shell.Environ{"CLUSTER_SPEC": spec})
		if got := fmt.Sprintf("%s %d %v", native, number, err); got != want {
			t.Errorf("%s gives %q, want %q", spec, got, want)
		}
	}
}

func TestReplicaKnowsItsJobItsDriverAndItsEnd(t *testing.T) {
	t.Setenv("CLUSTER_SPEC", `{"task": {"type": "workerpool0"}}`)
	t.Setenv("CLOUD_ML_JOB_ID", "7001")
	t.Setenv("TF_CONFIG", "{}")
	t.Setenv("LD_LIBRARY_PATH", "")
	synctest.Test(t, func(t *testing.T) {
		bucket := &mem.Store{}
		testenv.Must(t, store.PutJSON(t.Context(), bucket, run.Folder("run").Owner(), run.Owner{Time: time.Now()}))
		position, err := Kind.Join(t.Context(), backend.StartInfo{Plan: threePools(), Store: bucket})
		testenv.Must(t, err)

		native, _ := position.Allocation.Job()
		if native != "7001" || position.Env["TF_CONFIG"] != "" || position.Env["LD_LIBRARY_PATH"] != "/usr/local/nvidia/lib64" {
			t.Errorf("job %q has TF_CONFIG=%q and LD_LIBRARY_PATH=%q", native, position.Env["TF_CONFIG"], position.Env["LD_LIBRARY_PATH"])
		}
		if end, err := position.Allocation.End(t.Context()); time.Until(end) != 75*time.Minute || err != nil {
			t.Errorf("it ends in %s, %v", time.Until(end), err)
		}
		time.Sleep(2 * time.Hour)
		if end, err := position.Allocation.End(t.Context()); !end.IsZero() || err != nil {
			t.Errorf("once it has outlived its limit, it ends at %s, %v", end, err)
		}
	})
}

func TestTargetNeedsARegion(t *testing.T) {
	config := backend.Config{Target: plan.Target{Options: google.Settings{Project: "lab"}.Into(nil)}}
	if err := Kind.Complete(&config); fmt.Sprint(err) != "a vertex target needs a region" {
		t.Errorf("it gives %v", err)
	}
}
