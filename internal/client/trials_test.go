//go:build unix

package client_test

import (
	"testing"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/client/clienttest"
	"github.com/sortie/sortie/internal/client/index"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/test/testenv"
)

// This test has a real runner, since only that makes trials.
func TestSweep(t *testing.T) {
	u := clienttest.NewUser(t, map[string]string{"train.sh": `
		echo $SORTIE_PARAM_X >model
		[ $SORTIE_PARAM_X != 3 ] || exit 1
		echo "{\"step\": 1, \"score\": $SORTIE_PARAM_X}" >>"$SORTIE_METRICS"`})
	r := u.Submit("{run: sh train.sh, sweep: {metric: score, goal: maximize, params: {x: [1, 3, 2]}}}")
	ctx := t.Context()
	awaitedForBest := func() string {
		awaited, err := u.Client.FindAwaited(ctx, r.ID()+plan.BestSuffix, index.Scope{})
		testenv.Must(t, err)
		return awaited.ID()
	}
	clienttest.Equal(t, "what a wait for the best trial is for", awaitedForBest(), r.ID())
	view := u.Await(r)
	clienttest.Equal(t, "that, after the end", awaitedForBest(), r.ID())

	verdict, err := r.Why(ctx, view)
	testenv.Must(t, err)
	clienttest.Contains(t, verdict.Summary, "(in "+r.ID()+".2, the first of 1 failed trial)")

	series, _, err := r.Trial(3).Metrics(ctx)
	testenv.Must(t, err)
	clienttest.Equal(t, "the best trial's scores", series[0].Values, []float64{2})

	named, err := u.Client.FindRun(ctx, r.ID()+plan.BestSuffix, index.Scope{})
	testenv.Must(t, err)
	clienttest.Equal(t, "the trial that is named as the best", named.ID(), r.Trial(3).ID())

	best := collect(t, u, r, client.Wanted{})
	clienttest.Equal(t, "the trials that come by default", best.Trials, []int{3})
	clienttest.Equal(t, "the best model", u.Read(best.Dir, "trials/3/work/model"), "2\n")
	clienttest.Equal(t, "the trials by number", collect(t, u, r, client.Wanted{Trials: "3, 1,3"}).Trials, []int{1, 3})
	_, err = r.Collect(ctx, view, client.Wanted{Trials: "9"})
	wantProblem(t, err, problem.NoSuchTrial)

	clienttest.Equal(t, "the best trial's model, and another's", cat(t, r, "model")+cat(t, r, "trials/2/work/model"), "2\n3\n")
	allTrials := picking("model", "trials/2/")
	allTrials.Trials = "all"
	clienttest.Equal(t, "the files picked", listed(t, u, r, allTrials), "trials/1/work/model trials/3/work/model")
	clienttest.Equal(t, "those collected", collect(t, u, r, allTrials).Files, 2)

	_, err = r.Locate(ctx, plan.Process{})
	wantProblem(t, err, problem.BadValue)
	_, err = r.CheckRerun(ctx, client.RerunOptions{Resume: true})
	wantProblem(t, err, problem.BadValue)
	wantProblem(t, r.Trial(1).ForceRemove(ctx), problem.BadValue)

	wantProblem(t, r.Remove(ctx), problem.NotCollected)
	clienttest.Equal(t, "all trials", collect(t, u, r, client.Wanted{Trials: "all"}).Trials, []int{1, 2, 3})
	testenv.Must(t, r.Remove(ctx))
}

func TestWaitForABestTrialThatCannotComeIsRefused(t *testing.T) {
	u, _ := newFakeUser(t, nil)
	u.Submit(simpleJob)
	u.Submit("{name: tune, run: 'true', sweep: {params: {x: [1, 2]}}}")
	for _, ref := range []string{"job.best", "tune.best"} {
		_, err := u.Client.FindAwaited(t.Context(), ref, index.Scope{})
		wantProblem(t, err, problem.NoSuchTrial)
	}
}
