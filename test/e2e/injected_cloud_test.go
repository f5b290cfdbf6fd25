//go:build e2e && prerelease && linux

package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/backend/all"
	"github.com/sortie/sortie/internal/cloud/google"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/gcs"
	"github.com/sortie/sortie/internal/store/secret"
	"github.com/sortie/sortie/internal/target"
	"github.com/sortie/sortie/test/fakegoogle"
	"github.com/sortie/sortie/test/testenv"
)

// A requestFault says what befalls the ith request since the one that it strikes.
type requestFault func(i int) fakegoogle.Fault

const refusal = fakegoogle.Fault(http.StatusBadRequest) // which is not tried again

var requestFaults = map[string]requestFault{
	"error before": func(i int) fakegoogle.Fault { return map[int]fakegoogle.Fault{0: refusal}[i] },
	"error after":  func(i int) fakegoogle.Fault { return map[int]fakegoogle.Fault{0: fakegoogle.LoseReply, 1: refusal}[i] },
	// To Google, a client that has died is one whose requests no longer take effect.
	"crash": func(int) fakegoogle.Fault { return refusal },
}

// A waitingRun has a secret and two machines. They wait for capacity, so they exist and never boot, and nothing but the client can delete them.
type waitingRun struct {
	*user
	target *target.Site
	plan   *plan.Plan
}

// waiters has, for each kind, a machine that there is no capacity for, and how many things a submit makes.
var waiters = map[string]struct {
	resources plan.Resources
	things    int
}{
	"gce":    {plan.Resources{TPU: "v2-8"}, 3},
	"vertex": {plan.Resources{GPUs: 1, GPUType: "T4"}, 2},
}

func newWaitingRun(t *testing.T, kind string) waitingRun {
	u := &user{t: t, cloud: fakegoogle.Start(t)}
	u.cloud.Set(func(s *fakegoogle.Settings) { s.TPUs, s.GPUs = 0, 0 })
	u.cloud.AddBucket(ownBucket, fakegoogle.Number, map[string]string{"sortie/bin/runner": "x"})
	settings := google.Settings{Project: fakegoogle.Project, Region: fakegoogle.Region, Zone: fakegoogle.Zone, Endpoint: u.cloud.URL, NoKeeper: true}
	config := backend.Config{Target: plan.Target{Kind: kind, Options: settings.Into(nil)}, Access: backend.Access{Root: gcs.Scheme + ownBucket + "/sortie"}}
	config.Traits = all.TraitsOf(config.Target)
	site, err := target.OpenOn(&backend.Host{Env: fakegoogle.Credentials()}, config)
	testenv.Must(t, err)
	role := plan.Role{Name: "main", Nodes: 2, ProcsPerNode: 1, Resources: waiters[kind].resources}
	role.Secrets = []string{"TOKEN"}
	p := &plan.Plan{ID: plan.NewID(time.Now()), Created: time.Now(), Runner: "runner", Target: config.Target, Limits: plan.DefaultLimits, Roles: []plan.Role{role}}
	return waitingRun{u, site, p}
}

func (r waitingRun) submit() error {
	request := backend.Request{Key: run.Key{Run: r.plan.ID}}
	_, err := r.target.Submit(r.t.Context(), target.Submission{Plan: r.plan, Request: request, Secrets: secret.Values{"TOKEN": "x"}})
	return err
}

func (r waitingRun) cancel() error { return r.target.Cancel(r.t.Context(), r.plan.ID) }

func (r waitingRun) gc() error {
	_, err := r.target.GC(r.t.Context(), 0)
	return err
}

// endUnseen ends the run as a leader would that could delete nothing.
func (r waitingRun) endUnseen() error {
	return store.CreateJSON(r.t.Context(), r.target.Store(), run.Folder(r.plan.ID).Result(), run.Result{Outcome: run.Outcome{Reason: run.ReasonExited}})
}

// judge checks that whatever exists is a live run's or is warned of, and that a cancel or a gc then frees it.
func (r waitingRun) judge() {
	var state run.State
	for update, err := range r.target.Watch(r.t.Context(), target.Query{All: true}) {
		if testenv.Must(r.t, err); update.View != nil {
			state = update.View.State
		}
	}
	strays, err := r.target.Strays(r.t.Context(), "")
	switch testenv.Must(r.t, err); {
	case state != "" && !state.Final():
		testenv.Must(r.t, r.cancel())
	case strays != nil:
		testenv.Must(r.t, r.gc())
	}
	r.leavesNothingBilled()
}

// The quick tests of packages gce, vertex and googlecloud strike the backends' own calls. This also strikes the target's.
func TestInjectedFaultsLeaveNothingBilling(t *testing.T) {
	t.Parallel()
	var passes errgroup.Group
	passes.SetLimit(64) // they mostly wait
	submit, cancel := waitingRun.submit, waitingRun.cancel
	for name, steps := range map[string][]func(waitingRun) error{
		"gce submit": {submit}, "gce cancel": {submit, cancel}, "gce gc": {submit, waitingRun.endUnseen, waitingRun.gc},
		"vertex submit": {submit}, "vertex cancel": {submit, cancel},
	} {
		on, command, _ := strings.Cut(name, " ")
		// play returns the requests of the last step, of which the nth meets the fault.
		play := func(t *testing.T, n int, kind string) (requests []string) {
			r := newWaitingRun(t, on)
			for _, step := range steps[:len(steps)-1] {
				testenv.Must(t, step(r))
			}
			r.cloud.Set(func(s *fakegoogle.Settings) {
				s.Intercept = func(id, _ string) fakegoogle.Fault {
					if requests = append(requests, id); kind == "" || len(requests) <= n {
						return fakegoogle.NoFault
					}
					return requestFaults[kind](len(requests) - 1 - n)
				}
			})
			err := steps[len(steps)-1](r)
			r.cloud.Set(func(s *fakegoogle.Settings) { s.Intercept = nil })
			switch isSure := kind != "crash" && !errors.Is(err, backend.ErrUnknownOutcome) && !problem.Has(err, problem.MachineLeft); {
			case kind == "" && err != nil:
				t.Fatal(err)
			case command == "submit" && err == nil:
				equal(t, "things that exist", len(r.cloud.Exist()), waiters[on].things)
			case command == "submit" && isSure:
				r.leavesNothingBilled()
			}
			r.judge()
			return slices.Clone(requests)
		}
		requests := play(t, 0, "")
		t.Logf("a %s makes %d requests", name, len(requests))
		for n, id := range requests {
			for kind := range requestFaults {
				passes.Go(func() error {
					t.Run(fmt.Sprint(name, " ", kind, " ", n, " ", id), func(t *testing.T) { play(t, n, kind) })
					return nil
				})
			}
		}
	}
	_ = passes.Wait()
}
