//go:build unix

package cli

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/client/clienttest"
	"github.com/sortie/sortie/internal/lib/trace"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/test/testenv"
)

func TestDebugLogsCallsToStderr(t *testing.T) {
	u, _ := newFakeUser(t, nil)
	const token = "hf_abcdefghijklmnopqrstuvwxyz01234567"

	r := u.ok("run", "--debug", "--json", "-d", "--env", "HF_TOKEN="+token, "--", "echo", "an-argument")

	first, rest, _ := strings.Cut(r.stderr, "\n")
	clienttest.Contains(t, first, "msg=sortie version="+version().Version, "os="+runtime.GOOS, "arch="+runtime.GOARCH)
	clienttest.Contains(t, rest, "level=DEBUG msg=store call=", " took=")
	for _, private := range []string{token, "an-argument"} {
		clienttest.Equal(t, "whether the log has "+private, strings.Contains(r.stderr, private), false)
	}
	clienttest.Equal(t, "the state on stdout", decode[run.Summary](r).State, run.Queued)
}

func TestWhatTurnsDebugOn(t *testing.T) {
	u, _ := newFakeUser(t, nil)
	for _, c := range []struct {
		variable string
		args     string
		isOn     bool
	}{
		{args: "ls"},
		{args: "--debug ls", isOn: true},
		{args: "target ls --debug", isOn: true},
		{variable: "1", args: "ls", isOn: true},
		{variable: "0", args: "ls"},
	} {
		t.Setenv(trace.Variable, c.variable)
		isOn := strings.Contains(u.ok(strings.Fields(c.args)...).stderr, "level=DEBUG")
		clienttest.Equal(t, fmt.Sprintf("the log for %+v", c), isOn, c.isOn)
	}
}

func TestDebugAfterTheDashBelongsToTheJob(t *testing.T) {
	u, _ := newFakeUser(t, nil)
	r := u.ok("run", "-d", "--", "echo", "--debug")
	clienttest.Equal(t, "whether there is a log", strings.Contains(r.stderr, "level=DEBUG"), false)
	clienttest.Equal(t, "the command", decode[run.View](u.ok("status", "--json")).Command, "echo --debug")
}

func TestDebugIsNoSettingOfARunOrATarget(t *testing.T) {
	u := newUser(t, nil)
	u.try("shell", "--debug").exits(125).says("there are no runs yet")

	add, _, err := newRootCommand(&factory{console: &console{}}).Find([]string{"target", "add"})
	testenv.Must(t, err)
	testenv.Must(t, add.ParseFlags([]string{"--kind=ssh", "--debug", "--default", "--module=a,b"}))
	clienttest.Equal(t, "the command to repeat", targetAddCommandLine("box", add.Flags()),
		"sortie target add box --kind ssh --default --module a --module b --force --no-check")
}

func TestNothingGarblesTheDebugLog(t *testing.T) {
	var screen strings.Builder
	con := &console{stderr: &screen, isFancy: true}
	transfer := func() {
		progress := con.Progress("sending", 10*largeTransfer)
		progress.Add(largeTransfer)
		testenv.Must(t, progress.Close())
	}
	transfer()
	clienttest.Contains(t, screen.String(), "sending")

	trace.Enable(con.debugWriter())
	defer trace.Disable()
	screen.Reset()
	transfer()
	clienttest.Equal(t, "the bar with --debug", screen.String(), "")

	con.isMidLine = true
	trace.Begin(trace.SSH, "dial").End(nil)
	clienttest.Equal(t, "whether a line starts afresh", strings.HasPrefix(screen.String(), "\ntime="), true)
}
