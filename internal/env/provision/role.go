package provision

import (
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
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
)

// A roleBuilder gets one role's supplies ready.
type roleBuilder struct {
	*builder
	role *plan.Role
	// host is the role's HostEnviron. It is nil if the role has no use for one.
	host   shell.Environ
	engine container.Engine
	// image is what the engine runs, and imageKey what identifies it.
	image, imageKey string
}

// supply gets the role's inputs, image, environment and downloads ready.
func (b *roleBuilder) supply(ctx context.Context) (s Supplies, err error) {
	if b.needsHost() {
		// The packages of whoever submits are no part of an environment. A login or a module may set this again.
		base := b.base.Without("PYTHONPATH").With(b.secrets.Of(b.role))
		b.host, err = HostEnviron(ctx, base, b.plan, b.role, b.scratch)
		if err != nil {
			return s, err
		}
	}

	steps := []func(context.Context, *Supplies) error{b.addInputs, b.addImage, b.addEnvironment, b.addDownloads}
	for _, add := range steps {
		if err := add(ctx, &s); err != nil {
			return s, err
		}
	}
	return s, nil
}

// needsHost reports whether the role's supplies depend on the host's variables, which cost a login.
func (b *roleBuilder) needsHost() bool {
	usesVariable := func(in plan.Input) bool { return strings.Contains(string(in.There), "$") }
	runsTools := b.plan.Engages(b.role) || b.role.Environment != (plan.Environment{}) || len(b.role.Download) > 0
	return runsTools || slices.ContainsFunc(b.role.Inputs, usesVariable)
}

// expand makes a path on the target absolute.
func (b *roleBuilder) expand(path text.Raw) (string, error) {
	return Expand(string(path), b.host.WithEnvs(b.role.Setup.Envs))
}

func (b *roleBuilder) addInputs(ctx context.Context, s *Supplies) error {
	s.Inputs = map[string]text.Raw{}
	for _, in := range b.role.Inputs {
		locate := b.locate
		if in.URL != "" {
			locate = b.download
		}
		if in.Run != "" {
			locate = b.locateInRun
		}
		path, err := locate(ctx, "the input "+in.Name, in.Data)
		if err != nil {
			return err
		}
		s.Inputs[in.Name] = text.Raw(path)
	}
	return nil
}

func (b *roleBuilder) addEnvironment(ctx context.Context, s *Supplies) (err error) {
	if b.role.Environment != (plan.Environment{}) {
		s.Environment, err = b.buildEnvironment(ctx)
	}
	return err
}

// loginNodeLimits keep tools from starting a thread, or a compiler, for each of a login node's many cores.
// Sites limit a user's threads and memory there, and tools that meet such a limit abort.
var loginNodeLimits = shell.Environ{
	"RAYON_NUM_THREADS":       "4",
	"TOKIO_WORKER_THREADS":    "4",
	"UV_CONCURRENT_BUILDS":    "2",
	"UV_CONCURRENT_DOWNLOADS": "8",
	"UV_CONCURRENT_INSTALLS":  "4",
	"MAMBA_EXTRACT_THREADS":   "4",
	"OMP_NUM_THREADS":         "4",
	"OPENBLAS_NUM_THREADS":    "4",
	"MAX_JOBS":                "4",
	"GOMAXPROCS":              "4",
	"ENROOT_MAX_PROCESSORS":   "4",
}

// limits returns the variables that tools get unless the user has set them.
func (b *builder) limits() shell.Environ {
	if b.plan.Target.Traits.HasLoginNode && b.attempt == 0 {
		return loginNodeLimits
	}
	return nil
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
	cmd.Env = b.limits().With(b.host).Without("VIRTUAL_ENV").With(shell.Environ{"TMPDIR": dir}).List()
	cmd.Stdin = shellInput(script, vars, b.role.Setup.Envs)
	return cmd
}

func (b *roleBuilder) containerCommand(dir, script string, vars shell.Environ, folders map[string]plan.Mount) (*exec.Cmd, error) {
	mounts, trust := container.Trust(b.host)
	for name, m := range folders {
		vars[name] = m.Inside
		mounts = append(mounts, m)
	}
	own, err := HostMounts(b.role, b.host, "")
	if err != nil {
		return nil, err
	}
	box := container.Box{Image: b.image, Dir: filepath.Join(dir, "box"), Mounts: append(mounts, own...)}
	cmd, err := b.engine.Command(box, "/bin/sh", "-s")
	if err != nil {
		return nil, err
	}

	settings := b.limits().With(b.host.Only("PIP_*", "UV_*").Without("PIP_CONFIG_FILE"))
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
