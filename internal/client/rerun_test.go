//go:build unix

package client_test

import (
	"testing"
	"time"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/client/clienttest"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/project/jobfile"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/test/testenv"
)

func rerun(t *testing.T, earlier *client.Run, options client.RerunOptions) (*client.Checked, *client.Run) {
	t.Helper()
	checked, err := earlier.CheckRerun(t.Context(), options)
	testenv.Must(t, err)
	r, err := checked.Submit(t.Context())
	testenv.Must(t, err)
	return checked, r
}

func TestRerunUsesTheOldCodeAndSaysSo(t *testing.T) {
	u, _ := newFakeUser(t, map[string]string{"train.sh": "echo old"})
	earlier := finishedRun(t, u, "run: sh train.sh", 0, nil)
	u.Write(map[string]string{"train.sh": "echo new"})

	checked, r := rerun(t, earlier, client.RerunOptions{Flags: jobfile.Flags{Time: "2h"}})

	clienttest.Contains(t, checked.Problems.Error(), "whose frozen version is used: train.sh")
	p := storedPlan(t, r)
	clienttest.Equal(t, "the code", p.Snapshot.ID, storedPlan(t, earlier).Snapshot.ID)
	clienttest.Equal(t, "the earlier run", p.RerunOf, earlier.ID())
	clienttest.Equal(t, "the time limit", p.Time, 2*time.Hour)
	clienttest.Equal(t, "the project", string(r.Entry.Workdir), u.Project)
}

func TestResumeOnAnotherTargetTakesTheCodeAndTheFilesAlong(t *testing.T) {
	u, _ := newFakeUser(t, map[string]string{"train.sh": "echo old"})
	u.SetTargets("targets: {other: {kind: local, root: '" + u.Root("other") + "'}}")
	u.Fake("other")
	earlier := finishedRun(t, u, "run: sh train.sh", 1, map[string]string{"model": "weights"})

	_, r := rerun(t, earlier, client.RerunOptions{On: "other", Resume: true})

	stored, err := r.Load(t.Context())
	testenv.Must(t, err)
	file, _ := stored.CodeFile(t.Context(), "train.sh")
	clienttest.Equal(t, "the code", string(file.Content), "echo old")
	clienttest.Equal(t, "the model", u.Read(u.Root("other"), run.Folder(r.ID()).Key("outputs/model")), "weights")
	clienttest.Contains(t, u.Reporter.String(), "copying its 1 file, 7 B")
}

func TestResumeNeedsARunThatHasEnded(t *testing.T) {
	u, _ := newFakeUser(t, nil)
	checked, err := u.Submit(simpleJob).CheckRerun(t.Context(), client.RerunOptions{Resume: true})
	testenv.Must(t, err)
	wantProblem(t, checked.Problems, problem.RunActive)
}
