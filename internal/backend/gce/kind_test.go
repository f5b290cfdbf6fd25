//go:build linux

package gce_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/backend/gce"
	"github.com/sortie/sortie/internal/backend/googlecloud/googletest"
	"github.com/sortie/sortie/internal/cloud/google"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
)

func TestZoneGivesTheRegionAndTheBucket(t *testing.T) {
	complete := func(settings google.Settings) (backend.Config, error) {
		config := backend.Config{Target: plan.Target{Kind: "gce", Options: settings.Into(nil)}}
		err := gce.Kind.Complete(&config)
		return config, err
	}
	config, err := complete(google.Settings{Project: "lab", Zone: "us-west4-a", InternalOnly: true})
	if err != nil || config.Root != "gs://sortie-lab-us-west4/sortie" || !config.Traits.IsOffline {
		t.Errorf("it gives %+v, %v", config, err)
	}
	_, err = complete(google.Settings{Project: "lab"})
	googletest.WantProblems(t, problem.From(err), "a gce target needs a zone")
}

// slicesPlan has a VM, and then two slices of two hosts each.
func slicesPlan() *plan.Plan {
	return &plan.Plan{
		ID:     googletest.RunID,
		Target: plan.Target{Options: google.Settings{Project: "lab", Zone: "here"}.Into(nil)},
		Roles: []plan.Role{
			googletest.Role("head", 1, plan.Resources{}),
			googletest.Role("worker", 2, plan.Resources{TPU: "v4-16"}),
		},
	}
}

func TestWayInNamesTheMachineOfANode(t *testing.T) {
	p := slicesPlan()
	for number, want := range map[int]string{
		0: "`gcloud compute ssh " + first + " --project lab --zone here`",
		4: "`gcloud compute tpus tpu-vm ssh " + native + "-3 --worker 1 --project lab --zone here`",
	} {
		if fix := gce.Kind.ShellAdvice(p, p.Nodes()[number], "").Fix; !strings.Contains(fix, want) {
			t.Errorf("node %d gets %s", number, fix)
		}
	}
}

func serveMetadata(t *testing.T, values map[string]string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, values[path.Base(r.URL.Path)])
	}))
	t.Cleanup(server.Close)
	t.Setenv("GCE_METADATA_HOST", server.Listener.Addr().String())
}

func TestHostOfASliceFindsItsNode(t *testing.T) {
	for _, c := range []struct{ endpoints, number, want string }{
		{"a,b", "1", "4 <nil>"},
		{"a,b,c", "1", "0 this tpu-v4-16 has 3 hosts, and the run was planned for 2"},
		{"a,b", "2", "0 a slice of 2 hosts has no host 2"},
		{"a,b", "x", "0 a slice of 2 hosts has no host x"},
	} {
		serveMetadata(t, map[string]string{
			"worker-network-endpoints": c.endpoints,
			"agent-worker-number":      c.number,
			"preempted":                "TRUE",
		})
		position, err := gce.Kind.Join(t.Context(), backend.StartInfo{Plan: slicesPlan(), Placement: "3"})
		if got := fmt.Sprint(position.Node, err); got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
		if verdict := position.Allocation.Verdict(t.Context()); verdict != run.ReasonPreempted {
			t.Errorf("the verdict is %q", verdict)
		}
	}
}
