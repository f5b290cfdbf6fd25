package supply

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/container"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/problem"
	"github.com/sortie/sortie/internal/process"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/shell"
	"github.com/sortie/sortie/internal/text"
)

type exitError struct{ process.Exit }

func (e exitError) Error() string { return "it " + e.String() }

// run runs a script with the role's variables, in its image if it has one. It
// sees each of folders, whose Inside is its path there, under the variable that names it.
func (w *workshop) run(ctx context.Context, script string, vars shell.Environ, folders map[string]plan.Mount) error {
	dir, err := os.MkdirTemp(w.scratch, "")
	if err != nil {
		return err
	}
	vars = vars.With(w.secrets.Only(w.role.Secrets))
	mounts, trust := container.Trust(w.host)
	for name, m := range folders {
		if vars[name] = m.Host; w.image != "" {
			vars[name], mounts = m.Inside, append(mounts, m)
		}
	}
	envs := w.role.Setup.Envs
	if w.image != "" {
		envs = slices.Concat(w.plan.Target.Setup.Envs, envs)
		vars = container.Inherited(w.host).With(w.host.Only("PIP_*", "UV_*").Without("PIP_CONFIG_FILE")).With(trust).With(vars)
	}
	// On standard input, since the script holds secrets; in braces, so that no command in it reads the rest.
	script = "set -e\n{\n" + shell.Export(vars).Script + shell.Exports(envs).Script + script + "\n} </dev/null\n"

	cmd := exec.Command("/bin/sh", "-s")
	cmd.Env = w.host.Without("VIRTUAL_ENV", "PYTHONPATH").With(shell.Environ{"TMPDIR": dir}).List()
	if w.image != "" {
		box := container.Box{Image: w.image, Dir: filepath.Join(dir, "box"), Mounts: append(mounts, HostMounts(w.role)...)}
		if cmd, err = w.engine.Command(box, "/bin/sh", "-s"); err != nil {
			return err
		}
	}
	cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = dir, strings.NewReader(script), w.log, w.log
	child, err := process.Start(cmd)
	if err != nil {
		return err
	}
	if exit := child.WaitOrKill(ctx); exit.Code != 0 {
		return exitError{exit}
	}
	return nil
}

// HostMounts returns a role's mounts with absolute paths.
func HostMounts(role *plan.Role) []plan.Mount {
	mounts := slices.Clone(role.Mounts)
	for i := range mounts {
		mounts[i].Host = Expand(mounts[i].Host)
	}
	return mounts
}

// A toolError is a tool's failure, whose own words are in the log.
type toolError struct{ problem.Problem }

func toolFailure(err error, id, doing, fix string) error {
	if err == nil {
		return nil
	}
	return toolError{problem.Errorf(id, "%s failed (%v)", doing, err).WithFix("%s", fix)}
}

var errorLine = text.Pattern(`(?i)\b(error|fatal|critical)\b|no solution found|not available|could not|cannot|not found`)

// explain adds to a tool's failure the line of its output that says why.
func explain(err error, log string) error {
	failure, ok := errors.AsType[toolError](err)
	if !ok {
		return err
	}
	// Only the last build's lines, and from its first complaint: what follows is usually consequence.
	lines := text.LastLines(log[strings.LastIndex(log, "sortie: ")+1:], 40)
	at := slices.IndexFunc(lines, errorLine().MatchString)
	if at < 0 {
		at = max(0, len(lines)-1)
	}
	var said []string
	for _, line := range lines[at:min(len(lines), at+3)] {
		said = append(said, strings.TrimSpace(line))
	}
	failure.Message = fmt.Sprintf("%s: %.500s", failure.Message, strings.Join(said, " "))
	return failure.Problem
}

// Outcome returns how a run ends whose supplies could not be had.
func Outcome(err error) run.Outcome {
	p := problem.From(err)[0]
	outcome := run.Imposed(backend.SetupFailed, "%s; %s", strings.TrimRight(p.Message, "."), p.Fix)
	outcome.Cause = new(plan.Builder)
	return outcome
}
