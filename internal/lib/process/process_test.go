//go:build unix

package process

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"testing"

	"github.com/sortie/sortie/test/testenv"
)

func TestOutputKeepsTheStreamsApart(t *testing.T) {
	stdout, stderr, err := Output(t.Context(), exec.Command("sh", "-c", "echo out; echo why >&2; exit 3"))
	if stdout != "out\n" || stderr != "why" || fmt.Sprint(err) != "sh exited with 3: why" {
		t.Errorf("it gives %q, %q and %v", stdout, stderr, err)
	}
}

func TestOutputEndsACommandThatTakesTooLong(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 0)
	defer cancel()
	_, _, err := Output(ctx, exec.Command("sleep", "600"))
	if fmt.Sprint(err) != "sleep did not answer in time" {
		t.Errorf("it gives %v", err)
	}
}

func TestAnIdentityNamesOneProcessUntilItEnds(t *testing.T) {
	child, err := Start(exec.Command("sleep", "600"))
	testenv.Must(t, err)
	defer child.HangUp()
	id, alive := Identify(child.PID)
	later := id
	later.Started++
	if !alive || !id.Alive() || later.Alive() {
		t.Errorf("%+v is alive: %t; a later process with its pid is alive: %t", id, id.Alive(), later.Alive())
	}
	testenv.Must(t, id.Terminate())
	if got := child.Wait().String(); got != "exited with 143 (SIGTERM)" || id.Alive() {
		t.Errorf("it %s, and is alive: %t", got, id.Alive())
	}
}

func TestStartUntilSaysHowACommandEndedBeforeItWasReady(t *testing.T) {
	exit, err := StartUntil(t.Context(), exec.Command("sh", "-c", "exit 4"), func() bool { return false })
	if err != nil || exit == nil || exit.Code != 4 {
		t.Errorf("it gives %v, %v", exit, err)
	}
}

func TestUnstartableSpeaksAsAShellDoes(t *testing.T) {
	folder := testenv.Dir(t, map[string]string{"plain": "text", "script": "#!/no/such/shell\n"})
	for name, want := range map[string]string{
		"no-such-program":  "127 no-such-program: command not found",
		folder + "/script": "127 " + folder + "/script: no such file, or no such interpreter as its #! line names",
		folder + "/plain":  "126 " + folder + "/plain: permission denied",
	} {
		_, err := Start(exec.Command(name))
		exit, why := Unstartable(err)
		if got := fmt.Sprint(exit.Code, " ", why); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestLookPathTakesTheFirstProgram(t *testing.T) {
	folder := testenv.Dir(t, map[string]string{"a/tool": "not a program", "b/tool": "#!/bin/sh", "c/tool": "#!/bin/sh"})
	if got, err := LookPath("tool", "a:b:c", folder); got != folder+"/b/tool" {
		t.Errorf("it finds %q, %v", got, err)
	}
	if _, err := LookPath("tool", "a", folder); !errors.Is(err, exec.ErrNotFound) {
		t.Errorf("a file that is no program gives %v", err)
	}
}
