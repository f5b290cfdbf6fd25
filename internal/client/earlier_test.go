//go:build unix

package client_test

import (
	"testing"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/client/clienttest"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/project/jobfile"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/test/testenv"
)

// newUserOfTwoTargets returns a user with two fake targets, the local one and "other".
func newUserOfTwoTargets(t *testing.T) *clienttest.User {
	u, _ := newFakeUser(t, nil)
	u.SetTargets("targets: {other: {kind: local, root: '" + u.Root("other") + "'}}")
	u.Fake("other")
	return u
}

func checkWithFlags(t *testing.T, u *clienttest.User, on string, flags jobfile.Flags) *client.Checked {
	t.Helper()
	flags.Command = []string{"true"}
	job, problems := jobfile.Load("", flags)
	testenv.Must(t, problems.Err())
	return u.Client.Check(t.Context(), job, on)
}

func TestFromTakesAFailedRunsFilesToAnotherTarget(t *testing.T) {
	u := newUserOfTwoTargets(t)
	earlier := finishedRun(t, u, simpleJob, 1, map[string]string{"model": "weights"})

	checked := checkWithFlags(t, u, "other", jobfile.Flags{From: "job"})
	clienttest.Equal(t, "the problems", checked.Problems.Error(), "")
	r, err := checked.Submit(t.Context())
	testenv.Must(t, err)

	clienttest.Equal(t, "the model", u.Read(u.Root("other"), run.Folder(r.ID()).Key("outputs/model")), "weights")
	want := []run.EarlierView{{ID: earlier.ID(), Name: "job", Target: local, From: true}}
	clienttest.Equal(t, "made from", u.Status(r).MadeFrom, want)
}

func TestWatchHandsAnEarlierRunsEndToAnotherTarget(t *testing.T) {
	u := newUserOfTwoTargets(t)
	earlier := u.Submit(simpleJob)
	later, err := checkWithFlags(t, u, "other", jobfile.Flags{Name: "later", After: []string{"job"}}).Submit(t.Context())
	testenv.Must(t, err)

	u.Fakes[local].Start(t, earlier.ID())
	u.Fakes[local].Finish(t, earlier.ID(), 1)
	err = earlier.Remove(t.Context())
	wantProblem(t, err, problem.RunNeeded)
	clienttest.Contains(t, err.Error(), "is still needed by "+later.ID())

	clienttest.Contains(t, u.Await(later).Message, "not started, since run "+earlier.ID())
	clienttest.Equal(t, "the jobs that were queued for it", len(u.Fakes["other"].Jobs(later.ID())), 0)
	testenv.Must(t, earlier.Remove(t.Context()))
}

func TestRerunOfABlockedRunFindsItsEarlierRunByNameAgain(t *testing.T) {
	u, _ := newFakeUser(t, nil)
	failed := finishedRun(t, u, simpleJob, 1, nil)
	checked := checkWithFlags(t, u, "", jobfile.Flags{Name: "later", After: []string{"job"}})
	wantProblem(t, checked.Problems, problem.EarlierRunFailed)
	blocked, err := checked.Submit(t.Context())
	testenv.Must(t, err)
	view := u.Status(blocked)
	clienttest.Equal(t, "the message", view.Message, "not started, since run "+failed.ID()+" (job) failed")
	verdict, err := blocked.Why(t.Context(), view)
	testenv.Must(t, err)
	clienttest.Contains(t, verdict.Summary, "in run "+failed.ID())

	mended := finishedRun(t, u, simpleJob, 0, nil)
	_, again := rerun(t, blocked, client.RerunOptions{})
	view = u.Status(again)
	clienttest.Equal(t, "the state", view.State, run.Queued)
	clienttest.Equal(t, "made from", view.MadeFrom, []run.EarlierView{{ID: mended.ID(), Name: "job"}})
}

func TestCheckSaysWhatIsWrongWithAnEarlierRun(t *testing.T) {
	u := newUserOfTwoTargets(t)
	u.Submit("{name: tune, run: 'true', sweep: {params: {x: [1, 2]}}}")
	u.Submit(simpleJob)

	for want, flags := range map[string]jobfile.Flags{
		`--after: there is no run "nobody"`:          {After: []string{"nobody"}},
		"is not a sweep, so it has no best trial":    {From: "job.best"},
		"has no metric, so no trial is the best":     {From: "tune.best"},
		"is a sweep, whose files are its trials'":    {Inputs: []string{"data=run:tune/out"}},
		"starts only while `sortie wait` is running": {After: []string{"job"}},
	} {
		clienttest.Contains(t, checkWithFlags(t, u, "other", flags).Problems.Error(), want)
	}
}
