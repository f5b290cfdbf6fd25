//go:build unix

package cli

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/sortie/sortie/internal/client/clienttest"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/test/testenv"
)

func TestRunFollowsTheJobAndExitsWithItsCode(t *testing.T) {
	u, fake := newFakeUser(t, nil)
	const output = "Traceback (most recent call last):\nKeyError: 'lr'\n"
	fake.OnSubmit = func(id string) {
		clienttest.WriteOutputs(t, fake, id, map[string]string{"model": "weights"})
		u.finish(id, output, 3)
	}

	u.try("run", "--name", "job", "--", "true").exits(3).prints(output).says(
		"checks passed for there", "(job) to there", "collected 1 file, 7 B, into sortie-runs/", "cause:    user-exception")
	clienttest.Equal(t, "the model", u.Read("sortie-runs", u.list()[0].ID, "outputs/model"), "weights")
	u.ok("ls").says("DETAIL", "job", "failed", "exit 3")
	u.ok("status").says("state", "failed", "TIME", "last lines of output:")
	u.ok("logs", "--tail", "1").prints("KeyError: 'lr'\n")
	u.ok("why").says("KeyError: 'lr'", "evidence:")
	u.ok("cancel").says("had already ended: failed")

	second := decode[run.View](u.try("rerun", "--json", "--no-collect").exits(3))
	_, err := os.Stat(filepath.Join("sortie-runs", second.ID))
	clienttest.Equal(t, "whether the rerun is left uncollected", errors.Is(err, fs.ErrNotExist), true)
	u.try("rm", second.ID, second.RerunOf).exits(1).says("was never collected in full", "removed run "+second.RerunOf)
	u.ok("rm", "--force", second.ID)
	u.ok("ls").prints("").says("no runs;")
}

func TestFailedCheckSubmitsNothing(t *testing.T) {
	u, fake := newFakeUser(t, nil)
	fake.Problems = problem.List{problem.Errorf(problem.SlurmRequestInvalid, "no such partition").WithFix("pick one")}

	u.try("check", "--", "true").exits(1).says("fake job ", "error: no such partition\n  fix: pick one\n")
	u.try("run", "--dry-run", "--", "true").exits(1)
	u.try("run", "--", "true").exits(125).prints("").says("no such partition", "nothing was submitted")
	clienttest.Equal(t, "the jobs", len(fake.Jobs("")), 0)
}

func TestCtrlCCancelsOneLocalProcessAndDetachesFromMore(t *testing.T) {
	u, fake := newFakeUser(t, nil)
	interruptOnSubmit := func(args ...string) result {
		ctx, interrupt := context.WithCancel(t.Context())
		defer interrupt()
		fake.OnSubmit = func(string) { interrupt() }
		return u.tryUntil(ctx, args...)
	}

	interruptOnSubmit("run", "--", "true").exits(130).says("cancelling; Ctrl-C again")
	clienttest.Equal(t, "the state", u.list()[0].State, run.Cancelled)

	interruptOnSubmit("run", "--procs-per-node", "2", "--", "true").exits(130).says("detached from run")
	clienttest.Equal(t, "the state", u.list()[0].State, run.Queued)
	u.ok("logs").prints("").says("has no output, since it has not started")
}

func TestCollectSparesTheUsersOwnFiles(t *testing.T) {
	u := newUser(t, nil)
	u.ok("run", "--", "echo new > model")
	u.Write(map[string]string{"mine/work/model": "precious"})

	u.try("collect", "--to", "mine").exits(1).says("work/model")
	for range 2 {
		u.ok("collect", "--to", "my results").prints("my results\n")
	}
}

func TestBrokenIndexNeverFailsARun(t *testing.T) {
	u := newUser(t, nil)
	testenv.Write(t, u.Home.State, map[string]string{"index": "not a folder"})
	u.ok("run", "--", "echo", "ran").prints("ran\n").says("cannot update the local list")
	testenv.Must(t, os.Remove(u.Home.IndexDir()))
	id := u.list("--refresh")[0].ID

	testenv.Write(t, u.Home.IndexDir(), map[string]string{id + ".json": "{"})
	u.ok("ls").says("is damaged")
	clienttest.Equal(t, "the rebuilt entry", u.list("--refresh")[0].ID, id)
}

func TestTrialsAndTheirMetrics(t *testing.T) {
	u := newUser(t, map[string]string{
		"train.sh":    `echo "{\"step\": 1, \"score\": $SORTIE_PARAM_X}" >>"$SORTIE_METRICS"`,
		"sortie.yaml": "{run: sh train.sh, sweep: {metric: score, goal: maximize, params: {x: [1, 2.5], note: '=a'}}}",
	})

	u.ok("run").says("trial 2 succeeded: score 2.5 (x=2.5 note==a)", "of 1 trial into")
	u.ok("trials", "--csv").prints("trial,state,score,x,note,detail\n2,succeeded,2.5,2.5,'=a,\n1,succeeded,1,1,'=a,\n")
	u.ok("trials").says("2      succeeded  2.5")
	u.ok("metrics").says("the sweep's best trial", "score   2.5")
	u.ok("metrics", "--csv").prints("name,step,value\nscore,1,2.5\n")
	u.ok("metrics", "--json", "latest.1").prints("[\n  {\"name\": \"score\", \"step\": 1, \"value\": 1}\n]\n")
	u.ok("logs").says("is a sweep")
}

func TestShellInANewRunExitsWithTheShellsCode(t *testing.T) {
	u := newUser(t, map[string]string{"greeting": "hello\n"})
	u.try("shell", "--on", "there", "--", "cat greeting; exit 7").exits(7).prints("hello\n")
	u.try("shell").exits(125).says("has ended")
}

func TestViewReplacesOnlyAReport(t *testing.T) {
	u, _ := newFakeUser(t, map[string]string{"notes.html": "mine"})
	id := u.submit("--", "true")
	u.finish(id, "</script>\n", 0)

	u.ok("view").prints("sortie-runs/" + id + ".html\n")
	for range 2 {
		u.ok("view", "-o", "report.html").prints("report.html\n")
	}
	clienttest.Contains(t, u.Read("report.html"), `"text":"\u003c/script\u003e\n"`, "connect-src 'none'")
	u.try("view", "-o", "notes.html").exits(1).says("is not a report")
	clienttest.Equal(t, "the user's file", u.Read("notes.html"), "mine")
}

func TestDashboardIsNotServedIfItsAddressCannotBePrinted(t *testing.T) {
	u := newUser(t, nil)
	closed := writerFunc(func([]byte) (int, error) { return 0, os.ErrClosed })
	err := runUI(t.Context(), newConsole(nil, closed, io.Discard), u.Client, uiOptions{})
	clienttest.Equal(t, "the error", err, os.ErrClosed)
}
