//go:build unix

package client_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/client/clienttest"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/test/testenv"
)

func TestLocate(t *testing.T) {
	u, _ := newFakeUser(t, nil)
	r := u.Submit("roles: {learner: {run: 'true'}, actor: {run: 'true', procs_per_node: 2}}")

	first, err := r.Locate(t.Context(), plan.Process{})
	testenv.Must(t, err)
	clienttest.Equal(t, "the default process", first.Process.String(), "learner/0")
	_, err = r.Locate(t.Context(), plan.Process{Role: "actor", Index: 1})
	testenv.Must(t, err)
	_, err = r.Locate(t.Context(), plan.Process{Role: "actor", Index: 2})
	wantProblem(t, err, problem.BadValue)
	_, err = r.Locate(t.Context(), plan.Process{Role: "critic"})
	wantProblem(t, err, problem.UnknownRole)
}

func TestAttachNeedsARunningRun(t *testing.T) {
	u, fake := newFakeUser(t, nil)
	r := u.Submit(simpleJob)
	location, err := r.Locate(t.Context(), plan.Process{})
	testenv.Must(t, err)

	_, err = location.Attach(t.Context())
	wantProblem(t, err, problem.RunNotStarted)

	fake.Start(t, r.ID())
	fake.Finish(t, r.ID(), 0)
	_, err = location.Attach(t.Context())
	wantProblem(t, err, problem.RunEnded)
}

// awaitRunning follows a run until its processes have started.
func awaitRunning(t *testing.T, r *client.Run) {
	t.Helper()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	stopOnceStarted := func(view run.View) {
		if view.HasReached(run.StepRun) {
			stop()
		}
	}
	view, _ := r.Watch(ctx, client.Watcher{Follow: true, View: stopOnceStarted})
	clienttest.Equal(t, "the state", view.State, run.Running)
}

// This test has a real runner, whose node is this machine.
func TestForwarderLeadsToAPortOfTheNode(t *testing.T) {
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "hello")
	}))
	defer service.Close()
	port := service.Listener.Addr().(*net.TCPAddr).Port
	u := clienttest.NewUser(t, nil)
	r := u.Submit("run: exec sleep 600")
	awaitRunning(t, r)
	location, err := r.Locate(t.Context(), plan.Process{})
	testenv.Must(t, err)
	forwarder, err := location.OpenForwarder(t.Context())
	testenv.Must(t, err)

	url, err := forwarder.Listen(t.Context(), client.Forward{Remote: port})
	testenv.Must(t, err)
	get := func() (string, error) {
		browser := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
		response, err := browser.Get(url)
		if err != nil {
			return "", err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		return string(body), err
	}
	body, err := get()
	testenv.Must(t, err)
	clienttest.Equal(t, "the answer", body, "hello")

	same, err := forwarder.Listen(t.Context(), client.Forward{Local: port, Remote: port})
	testenv.Must(t, err)
	clienttest.Equal(t, "the address of a port that is here already", same, service.URL)
	_, err = forwarder.Listen(t.Context(), client.Forward{Local: port, Remote: 1})
	wantProblem(t, err, problem.PortInUse)

	forwarder.Update(run.View{Summary: run.Summary{ID: r.ID(), State: run.Queued}})
	_, err = get()
	clienttest.Equal(t, "whether it fails between attempts", err != nil, true)
}
