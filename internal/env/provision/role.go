package provision

import (
	"cmp"
	"context"
	"io"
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

// A roleBuilder builds one role's image and environment.
type roleBuilder struct {
	*builder
	role   *plan.Role
	host   shell.Environ
	engine container.Engine
	// image is what the engine runs, and imageKey what identifies it.
	image, imageKey string
}

// addImageAndEnvironment builds those of the two that the role has, and notes in s where they are.
func (b *roleBuilder) addImageAndEnvironment(ctx context.Context, s *Supplies) (err error) {
	b.host, err = HostEnviron(ctx, b.base.With(b.secrets.Of(b.role)), b.plan, b.role, b.scratch)
	if err != nil {
		return err
	}

	if b.plan.Engages(b.role) {
		if err := b.openImage(ctx); err != nil {
			return err
		}
		s.Engine = b.engine.Name
		s.Image = b.image
		s.HostDisplay, err = b.tryImage(ctx)
		if err != nil {
			return err
		}
	} else if image := b.role.Image; image != nil { // The platform has started this process in the image.
		b.imageKey = cmp.Or(image.Digest, image.Given)
	}

	if b.role.Environment != (plan.Environment{}) {
		s.Environment, err = b.buildEnvironment(ctx)
	}
	return err
}

type exitError struct{ process.Exit }

func (e exitError) Error() string { return "it " + e.String() }

// run runs a script with the role's variables, in its image if it has one.
// The script finds the path of each of folders in the variable that names it.
func (b *roleBuilder) run(ctx context.Context, script string, vars shell.Environ, folders map[string]plan.Mount) error {
	dir, err := os.MkdirTemp(b.scratch, "")
	if err != nil {
		return err
	}
	vars = vars.With(b.secrets.Of(b.role))

	var cmd *exec.Cmd
	if b.image == "" {
		cmd = b.hostCommand(dir, script, vars, folders)
	} else {
		cmd, err = b.containerCommand(dir, script, vars, folders)
		if err != nil {
			return err
		}
	}
	cmd.Dir = dir
	cmd.Stdout = b.log
	cmd.Stderr = b.log

	child, err := process.Start(cmd)
	if err != nil {
		return err
	}
	if exit := child.WaitOrKill(ctx); exit.Code != 0 {
		return exitError{exit}
	}
	return nil
}

func (b *roleBuilder) hostCommand(dir, script string, vars shell.Environ, folders map[string]plan.Mount) *exec.Cmd {
	for name, m := range folders {
		vars[name] = m.Host
	}
	cmd := exec.Command("/bin/sh", "-s")
	cmd.Env = b.host.Without("VIRTUAL_ENV", "PYTHONPATH").With(shell.Environ{"TMPDIR": dir}).List()
	cmd.Stdin = shellInput(script, vars, b.role.Setup.Envs)
	return cmd
}

func (b *roleBuilder) containerCommand(dir, script string, vars shell.Environ, folders map[string]plan.Mount) (*exec.Cmd, error) {
	mounts, trust := container.Trust(b.host)
	for name, m := range folders {
		vars[name] = m.Inside
		mounts = append(mounts, m)
	}
	mounts = append(mounts, HostMounts(b.role, "")...)
	box := container.Box{Image: b.image, Dir: filepath.Join(dir, "box"), Mounts: mounts}
	cmd, err := b.engine.Command(box, "/bin/sh", "-s")
	if err != nil {
		return nil, err
	}

	settings := b.host.Only("PIP_*", "UV_*").Without("PIP_CONFIG_FILE")
	vars = container.Inherited(b.host).With(settings).With(trust).With(vars)
	cmd.Stdin = shellInput(script, vars, slices.Concat(b.plan.Target.Setup.Envs, b.role.Setup.Envs))
	return cmd, nil
}

// shellInput returns a script with its variables, for a shell's standard input. It goes that way since it holds secrets.
func shellInput(script string, vars shell.Environ, envs []plan.Env) io.Reader {
	var input strings.Builder
	// The braces keep a command in the script from reading the rest of it.
	input.WriteString("set -e\n{\n")
	input.WriteString(shell.Export(vars).Script)
	// The role's variables are set in the project, if there is one, since they may use ${PWD}.
	input.WriteString(`cd "${sortie_project:-.}"` + "\n")
	input.WriteString(shell.Exports(envs).Script)
	input.WriteString(script)
	input.WriteString("\n} </dev/null\n")
	return strings.NewReader(input.String())
}
