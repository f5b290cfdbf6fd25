//go:build unix

package slurm

import (
	"context"
	"errors"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/trace"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/test/testenv"
)

// withSbatch returns a backend whose sbatch is a real process, which runs a script.
func withSbatch(t *testing.T, script string) backend.Backend {
	bin := testenv.Dir(t, map[string]string{"sbatch": "#!/bin/sh\n" + script})
	loginEnv := func() (shell.Environ, error) { return shell.Environ{"PATH": bin + ":" + os.Getenv("PATH")}, nil }
	return Kind.Open(backend.Config{}, dir.Store(t.TempDir()), &backend.Host{LoginEnv: loginEnv})
}

func TestRealCommands(t *testing.T) {
	request := requestFor(leastPlan())

	receipt, err := withSbatch(t, "grep -c SBATCH").Submit(t.Context(), request)
	testenv.Must(t, err)
	equal(t, "the id, which here counts the script's options", receipt.Native, "5")

	_, err = withSbatch(t, "echo no >&2; exit 1").Submit(t.Context(), request)
	equal(t, "a refusal", err, "Slurm refused the job: no")

	_, err = withSbatch(t, "kill -KILL $$").Submit(t.Context(), request)
	equal(t, "whether a death is in doubt", errors.Is(err, backend.ErrUnknownOutcome), true)
}

func TestRealCommandThatHangsIsKilled(t *testing.T) {
	b := withSbatch(t, "exec sleep 600").(*Backend)
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()

	_, err := b.sbatch(ctx, requestFor(leastPlan()), "").receipt()
	equal(t, "the error", err, "sbatch did not answer in time; the job may or may not have been queued")
}

func TestMissingSbatchQueuesNothing(t *testing.T) {
	f := newFakeSlurm(t)
	f.env["PATH"] = t.TempDir()
	_, err := f.Submit(t.Context(), requestFor(leastPlan()))
	if !problem.Has(err, problem.CommandNotFound) || errors.Is(err, backend.ErrUnknownOutcome) {
		t.Errorf("the error is %v", err)
	}
}

func TestDebugLogsEachCommandAndNoSecret(t *testing.T) {
	var log strings.Builder
	trace.Enable(&log)
	defer trace.Disable()

	f := newFakeSlurm(t)
	f.env["TOKEN"] = "hunter2"
	p := leastPlan()
	p.Target = targetWith(targetOptions{SbatchOptions: []string{"--export=ALL,KEY=hunter2"}})
	request := requestFor(p)

	_, err := f.Submit(t.Context(), request)
	testenv.Must(t, err)
	testenv.Must(t, f.Release(t.Context(), request.Key))
	f.on("sbatch", refusal("cannot export KEY=hunter2"))
	f.sbatch(t.Context(), request, "", "--export=KEY=hunter2", "--export", "KEY=hunter2")
	_, err = f.allocation("7", "0,1").Spread([]string{"runner"})
	testenv.Must(t, err)

	var got []string
	for _, match := range regexp.MustCompile(`msg=scheduler (.*) took=\S+\n`).FindAllStringSubmatch(log.String(), -1) {
		got = append(got, match[1])
	}
	want := []string{
		`^call=sbatch args=--parsable exit=0$`,
		`^call=squeue args="--noheader --all .*" exit=0$`,
		`^call=scancel args=101 exit=0$`,
		`^call=sbatch args="--export=\(hidden\) --export \(hidden\)" exit=1$`,
		`^call=srun args="--nodes=2 --ntasks=2 --export=\(hidden\) .* runner 0,1" exit=pending$`,
	}
	if len(got) != len(want) || strings.Contains(log.String(), "hunter2") || strings.Contains(log.String(), "#SBATCH") {
		t.Fatalf("the log is\n%s", log.String())
	}
	for i, line := range got {
		if !regexp.MustCompile(want[i]).MatchString(line) {
			t.Errorf("%s does not match %s", line, want[i])
		}
	}
}
