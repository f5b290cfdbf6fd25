//go:build unix

package client_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/client/clienttest"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/test/testenv"
)

func collect(t *testing.T, u *clienttest.User, r *client.Run, wanted client.Wanted) client.Collected {
	t.Helper()
	done, err := r.Collect(t.Context(), u.Status(r), wanted)
	testenv.Must(t, err)
	return done
}

func exists(elements ...string) bool {
	_, err := os.Lstat(filepath.Join(elements...))
	return err == nil
}

func TestCollectFollowsALiveRunAndKeepsEdits(t *testing.T) {
	u, fake := newFakeUser(t, nil)
	r := u.Submit(simpleJob)
	fake.Start(t, r.ID())
	fake.Print(t, r.ID(), "epoch 1\n")
	clienttest.WriteOutputs(t, fake, r.ID(), map[string]string{"model": "v1", "notes": "v1", "temporary": "v1"})
	first := collect(t, u, r, client.Wanted{})
	clienttest.Equal(t, "the folder", first.Dir, filepath.Join("sortie-runs", r.ID()))
	clienttest.Equal(t, "the files", first.Files, 3)

	testenv.Write(t, first.Dir, map[string]string{"outputs/notes": "the user's own"})
	clienttest.WriteOutputs(t, fake, r.ID(), map[string]string{"model": "version 2", "notes": "version 2"})
	testenv.Must(t, fake.Store.Delete(t.Context(), run.Folder(r.ID()).Key("outputs/temporary")))
	collect(t, u, r, client.Wanted{})

	clienttest.Equal(t, "the model", u.Read(first.Dir, "outputs/model"), "version 2")
	clienttest.Equal(t, "the notes", u.Read(first.Dir, "outputs/notes"), "the user's own")
	clienttest.Equal(t, "the log", u.Read(first.Dir, "logs/main.0.attempt1.log"), "epoch 1\n")
	clienttest.Equal(t, "whether what the job deleted is there", exists(first.Dir, "outputs/temporary"), false)
	clienttest.Contains(t, u.Reporter.String(), "kept your own version of outputs/notes")

	// The run's own notes have never come home, so they are still spared.
	fake.Finish(t, r.ID(), 0)
	collect(t, u, r, client.Wanted{})
	wantProblem(t, r.Remove(t.Context()), problem.NotCollected)
}

func TestCollectWithinALimitTakesTheSmallestFiles(t *testing.T) {
	u, _ := newFakeUser(t, nil)
	r := finishedRun(t, u, simpleJob, 0, map[string]string{"a": "123456", "b": "1", "c": "123"})

	done := collect(t, u, r, client.Wanted{Limit: 7})

	clienttest.Equal(t, "the bytes taken and left", []int64{done.Bytes, done.LeftBytes}, []int64{4, 6})
	clienttest.Equal(t, "whether the largest is there", exists(done.Dir, "outputs/a"), false)
}

func TestCollectRefusesAFolderThatIsInUse(t *testing.T) {
	u, _ := newFakeUser(t, nil)
	first := finishedRun(t, u, simpleJob, 0, map[string]string{"model": "first"})
	second := finishedRun(t, u, simpleJob, 0, map[string]string{"model": "second"})
	collect(t, u, first, client.Wanted{Dir: "taken"})
	u.Write(map[string]string{"mine/outputs/model": "precious", "config/run.json": "[]"})

	for folder, want := range map[string]string{
		"taken":  "has the files of run " + first.ID(),
		"mine":   "already has outputs/model",
		"config": "already has run.json",
	} {
		_, err := second.Collect(t.Context(), u.Status(second), client.Wanted{Dir: folder})
		wantProblem(t, err, problem.FolderInUse)
		clienttest.Contains(t, err.Error(), want)
	}
	clienttest.Equal(t, "the user's file", u.Read("mine/outputs/model"), "precious")
}

func TestCollectDropsLinksThatLeadOut(t *testing.T) {
	u, _ := newFakeUser(t, nil)
	r := finishedRun(t, u, simpleJob, 0, map[string]string{"sub/model": "weights"})
	outputs := filepath.Join(u.Root(local), run.Folder(r.ID()).Key("outputs"))
	for name, to := range map[string]string{"best": "sub/model", "up": "../../elsewhere", "detour": "sub/../sub/model"} {
		testenv.Must(t, os.Symlink(to, filepath.Join(outputs, name)))
	}

	done := collect(t, u, r, client.Wanted{})

	clienttest.Equal(t, "what the link leads to", u.Read(done.Dir, "outputs/best"), "weights")
	clienttest.Equal(t, "whether the link upwards is there", exists(done.Dir, "outputs/up"), false)
	clienttest.Equal(t, "whether the link with a detour is there", exists(done.Dir, "outputs/detour"), false)
	clienttest.Contains(t, u.Reporter.String(), "these links lead out of the run's files")
}

func TestSweepsFolderIsNotMadeIfItsTrialsCannotBeRead(t *testing.T) {
	u, _ := newFakeUser(t, nil)
	r := listedRun(t, u, run.Succeeded, 0)
	view := run.View{Summary: r.Entry.Run, Sweep: &plan.Sweep{}, Trials: []run.TrialView{{Trial: 1}}}

	_, err := r.Collect(t.Context(), view, client.Wanted{})

	wantProblem(t, err, problem.UnknownRun)
	clienttest.Equal(t, "whether sortie-runs was made", exists("sortie-runs"), false)
}
