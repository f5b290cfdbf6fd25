//go:build unix

package shell

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/test/testenv"
)

// TestMain stands in for the runner, which a session calls to save its variables.
func TestMain(m *testing.M) {
	if len(os.Args) == 4 && os.Args[1] == process.RunnerVerb {
		if err := Dump(os.Args[3]); err != nil {
			panic(err)
		}
		return
	}
	m.Run()
}

func sessionOf(t *testing.T, scripts ...text.Raw) Session {
	dir := t.TempDir()
	return Session{
		// Under -race, a program otherwise waits for a second before it exits.
		Env:   Environ{"PATH": "/usr/bin:/bin", "HOME": dir, "GORACE": "atexit_sleep_ms=0"},
		Dir:   dir,
		Steps: Steps("setup", plan.Setup{Steps: scripts}),
	}
}

func TestStepsLeaveTheirVariablesEvenIfOneExits(t *testing.T) {
	session := sessionOf(t, "export B=\"$A\"\nexit 0", "export C=last")
	envs := []plan.Env{plan.Literal("TEXT", "it's $5\nor so"), {Name: "A", Value: "<${TEXT}${UNSET}>"}}
	session.Steps = slices.Insert(session.Steps, 0, Exports(envs))
	var begun []string
	session.OnStep = func(name string) { begun = append(begun, name) }

	env, err := session.Run(t.Context())
	testenv.Must(t, err)
	if env["B"] != "<it's $5\nor so>" || env["C"] != "last" {
		t.Errorf("B is %q, and C is %q", env["B"], env["C"])
	}
	if want := []string{`setup: export B="$A" ...`, "setup: export C=last"}; !slices.Equal(begun, want) {
		t.Errorf("the steps were %q", begun)
	}
}

func TestVariablesAreSavedOnce(t *testing.T) {
	// Every save asks the shell for its umask, if a step names that.
	session := sessionOf(t, "umask() { echo >>saves; command umask; }")
	_, err := session.Run(t.Context())
	testenv.Must(t, err)
	saves, err := os.ReadFile(session.Dir + "/saves")
	testenv.Must(t, err)
	testenv.Equal(t, "the number of saves", len(saves), 1)
}

func TestAStepsOwnExitTrapRunsAndLosesNoVariable(t *testing.T) {
	session := sessionOf(t, "trap 'touch cleaned' EXIT", "export A=kept")
	env, err := session.Run(t.Context())
	testenv.Must(t, err)
	testenv.Equal(t, "A", env["A"], "kept")
	_, err = os.Stat(session.Dir + "/cleaned")
	testenv.Must(t, err)
}

func TestTheFirstFailureStopsTheSteps(t *testing.T) {
	session := sessionOf(t, "echo one", "(exit 3)", "echo two")
	output, err := os.Create(session.Dir + "/output")
	testenv.Must(t, err)
	defer output.Close()
	session.Output = output

	_, err = session.Run(t.Context())
	failure, ok := errors.AsType[*StepError](err)
	if !ok || failure.Name != "setup: (exit 3)" || failure.Exit.Code != 3 {
		t.Errorf("the error is %v", err)
	}
	if printed, _ := os.ReadFile(output.Name()); string(printed) != "one\n" {
		t.Errorf("the steps printed %q", printed)
	}
}

func TestAStepThatReplacesTheShellIsNamed(t *testing.T) {
	_, err := sessionOf(t, "exec true").Run(t.Context())
	if err == nil || !strings.HasPrefix(err.Error(), "`setup: exec true` replaced the setup shell") {
		t.Errorf("the error is %v", err)
	}
}

func TestALoginThatExitsIsQuoted(t *testing.T) {
	session := sessionOf(t)
	testenv.Write(t, session.Dir, map[string]string{"zsh": "#!/bin/sh\necho no terminal\n"})
	_, err := LoginEnviron(t.Context(), session.Env.With(Environ{"SHELL": session.Dir + "/zsh"}))
	if err == nil || !strings.Contains(err.Error(), "no terminal; its profile must not `exit`") {
		t.Errorf("the error is %v", err)
	}
}

func TestCancellingEndsAStep(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	session := sessionOf(t, "sleep 600")
	session.OnStep = func(string) { cancel() }
	if _, err := session.Run(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("the error is %v", err)
	}
}

func TestTheSetupsLimitsReachTheCommand(t *testing.T) {
	env, err := sessionOf(t, "umask 027; ulimit -S -n 99").Run(t.Context())
	testenv.Must(t, err)
	argv := WithLimits(env, ScriptCommand(env, "umask; ulimit -S -n"))
	printed, err := exec.Command(argv[0], argv[1:]...).Output()
	if err != nil || string(printed) != "0027\n99\n" {
		t.Errorf("the command has %q, %v", printed, err)
	}
}

func TestAJobKeepsNothingOfTheConnection(t *testing.T) {
	env := Parse([]string{"SSH_AUTH_SOCK=/a", "DISPLAY=:0", "DISPLAYS=a=b", "LC_ALL=C", "=C:"})
	if got := env.Detached().List(); !slices.Equal(got, []string{"DISPLAYS=a=b", "LC_ALL=C"}) {
		t.Errorf("detached, it has %q", got)
	}
	if got := env.BeforeLogin().List(); !slices.Equal(got, []string{"LC_ALL=C", "PATH=/usr/local/bin:/usr/bin:/bin"}) {
		t.Errorf("before a login, it has %q", got)
	}
	if env.Only().List() == nil {
		t.Error("an empty environment lists as nil, so that a child would inherit this one")
	}
}
