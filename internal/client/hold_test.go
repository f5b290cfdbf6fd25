//go:build unix

package client_test

import (
	"testing"
	"time"

	"github.com/sortie/sortie/internal/client/clienttest"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/project/jobfile"
	"github.com/sortie/sortie/test/testenv"
)

func TestHoldHasAJobsShapeAndNoneOfItsWork(t *testing.T) {
	u, _ := newFakeUser(t, map[string]string{
		jobfile.DefaultFile: "{name: job, run: 'false', retries: 2, sweep: {params: {x: [1, 2]}}}",
	})
	flags := jobfile.Flags{Envs: []string{"TOKEN=private"}}
	checked, err := u.Client.CheckHold(t.Context(), "", flags, "", time.Hour)
	testenv.Must(t, err)
	r, err := checked.Submit(t.Context())
	testenv.Must(t, err)

	p := storedPlan(t, r)
	clienttest.Equal(t, "its name", p.Name, "dev")
	clienttest.Equal(t, "its retries", p.Retries, 0)
	clienttest.Equal(t, "its sweep", p.Sweep, nil)
	clienttest.Equal(t, "its command", p.Roles[0].Command, jobfile.CommandOf([]string{"sh"}))
	clienttest.Equal(t, "what it keeps for its guests", *p.Hold,
		plan.Hold{Idle: time.Hour, Flags: plan.HoldFlags{EnvNames: []string{"TOKEN"}}})

	hold, err := r.AsHold(t.Context())
	testenv.Must(t, err)
	clienttest.Equal(t, "the hold", hold.ID(), r.ID())
}

func TestOrdinaryRunIsNoHold(t *testing.T) {
	u, _ := newFakeUser(t, nil)
	_, err := u.Submit(simpleJob).AsHold(t.Context())
	wantProblem(t, err, problem.BadValue)
}
