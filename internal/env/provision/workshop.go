package provision

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/env/container"
	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/plan"
)

// A workshop builds one role's image and environment.
type workshop struct {
	*builder
	role   *plan.Role
	host   shell.Environ
	engine container.Engine
	// image is what the engine runs, and imageKey what identifies it.
	image, imageKey string
}

// equip adds the role's image and environment to its supplies.
func (w *workshop) equip(ctx context.Context, s Supplies) (_ Supplies, err error) {
	if w.host, err = HostEnviron(ctx, w.base.With(w.secrets.Of(w.role)), w.plan, w.role, w.scratch); err != nil {
		return s, err
	}
	switch image := w.role.Image; {
	case w.plan.Engages(w.role):
		if err := w.openImage(ctx); err != nil {
			return s, err
		}
		s.Engine, s.Image = w.engine.Name, w.image
		if s.HostDisplay, err = w.tryImage(ctx); err != nil {
			return s, err
		}
	case image != nil: // this process is in it
		w.imageKey = cmp.Or(image.Digest, image.Given)
	}
	if w.role.Environment != (plan.Environment{}) {
		s.Environment, err = w.buildEnvironment(ctx)
	}
	return s, err
}

type exitError struct{ process.Exit }

func (e exitError) Error() string { return "it " + e.String() }

// run runs a script with the role's variables, in its image if it has one. It
// sees each of folders, whose Inside is its path there, under the variable that names it.
func (w *workshop) run(ctx context.Context, script string, vars shell.Environ, folders map[string]plan.Mount) error {
	dir, err := os.MkdirTemp(w.scratch, "")
	if err != nil {
		return err
	}
	vars = vars.With(w.secrets.Of(w.role))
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
	// The role's variables are set in the project, if there is one, since they may use ${PWD}.
	script = "set -e\n{\n" + shell.Export(vars).Script + `cd "${sortie_project:-.}"` + "\n" + shell.Exports(envs).Script + script + "\n} </dev/null\n"

	cmd := exec.Command("/bin/sh", "-s")
	cmd.Env = w.host.Without("VIRTUAL_ENV", "PYTHONPATH").With(shell.Environ{"TMPDIR": dir}).List()
	if w.image != "" {
		box := container.Box{Image: w.image, Dir: filepath.Join(dir, "box"), Mounts: append(mounts, HostMounts(w.role, "")...)}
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
