// Package container runs commands in images, with whichever engine a host has.
package container

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/plan"
)

// The engines.
const (
	Apptainer   = "apptainer"
	Singularity = "singularity"
	Podman      = "podman"
	Docker      = "docker"
)

// Engines lists them all, with those that need no daemon and no storage of their own first.
var Engines = []string{Apptainer, Singularity, Podman, Docker}

// An Engine is one of Engines, and the environment in which it was found.
type Engine struct {
	Name, Path string
	Env        shell.Environ
}

// UsesSIF reports whether the engine runs image files, and not images from its own storage.
func UsesSIF(engine string) bool { return engine == Apptainer || engine == Singularity }

// Choose picks, among the engines for which has is true, the one to run an image with.
func Choose(t plan.Target, image *plan.Image, has func(engine string) bool) (string, error) {
	candidates := slices.Clone(Engines)
	switch {
	case t.Engine != "":
		candidates = []string{t.Engine}
	case t.Traits.IsLocal: // Podman or Docker there has the image already, or builds it anyway.
		candidates = []string{Podman, Docker, Apptainer, Singularity}
	}
	if image.Format == plan.SIF {
		candidates = slices.DeleteFunc(candidates, func(name string) bool { return !UsesSIF(name) })
	}
	if i := slices.IndexFunc(candidates, has); i >= 0 {
		return candidates[i], nil
	}
	lacking := cmp.Or(strings.Join(candidates, " or "), Apptainer)
	return "", problem.Errorf(problem.NoContainerEngine, "%s has no %s to run %s with", t.Name, lacking, image.Given).
		WithFix("on a cluster, add its module to the target, as in `modules: [apptainer]`; " +
			"elsewhere, install Podman or Apptainer")
}

// Find returns the engine for an image among the programs of env.
func Find(t plan.Target, image *plan.Image, env shell.Environ) (e Engine, err error) {
	// A site's or a user's standing binds and variables would leak into every container.
	e.Env = env.Without("APPTAINER_BIND*", "SINGULARITY_BIND*", "APPTAINER_MOUNT", "SINGULARITY_MOUNT",
		"APPTAINERENV_*", "SINGULARITYENV_*")
	e.Name, err = Choose(t, image, func(name string) bool {
		e.Path, _ = process.LookPath(name, env["PATH"], "")
		return e.Path != ""
	})
	return e, err
}

func (e Engine) command(args ...string) *exec.Cmd {
	cmd := exec.Command(e.Path, args...)
	cmd.Env = e.Env.List()
	return cmd
}

// Home is the home folder inside every container.
const Home = "/.sortie/home"

// A Box says what a container sees of its host. It sees nothing else.
type Box struct {
	// Image is a SIF file, or the id of an image in the engine's storage.
	Image string
	// Dir is an empty folder of the host, which will hold the container's home and /tmp.
	Dir    string
	Mounts []plan.Mount
	GPUs   bool
	// Graphics also asks for the driver's OpenGL and EGL.
	Graphics bool
	// Privileged shows it the host's devices, which is how a container gets a TPU.
	Privileged bool
}

// Command returns the command that runs argv in a box. No variable of the job
// passes through the engine, since each mangles some values.
func (e Engine) Command(b Box, argv ...string) (*exec.Cmd, error) {
	mounts, err := b.prepareMounts()
	if err != nil {
		return nil, err
	}
	if UsesSIF(e.Name) {
		return e.command(execArgs(b, mounts, argv)...), nil
	}
	return e.command(e.runArgs(b, mounts, argv)...), nil
}

// prepareMounts makes the container's home and /tmp on the host, and returns all of its mounts.
func (b Box) prepareMounts() ([]plan.Mount, error) {
	home := filepath.Join(b.Dir, "home")
	tmp := filepath.Join(b.Dir, "tmp")
	for _, dir := range []string{home, tmp} {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return nil, err
		}
	}
	for _, m := range b.Mounts {
		makeMountPoint(m, tmp)
	}

	own := []plan.Mount{{Inside: "/tmp", Host: tmp}, {Inside: "/var/tmp", Host: tmp}, {Inside: Home, Host: home}}
	return slices.Concat(own, b.Mounts), nil
}

// execArgs returns the arguments for Apptainer or Singularity.
func execArgs(b Box, mounts []plan.Mount, argv []string) []string {
	args := []string{"--silent", "exec", "--contain", "--cleanenv", "--no-home", "--pwd", "/"}
	if b.GPUs {
		args = append(args, "--nv")
	}
	if os.Getuid() == 0 { // The engine would ask for every capability, which root in an unprivileged container lacks.
		args = append(args, "--no-privs")
	}

	for _, m := range mounts {
		args = append(args, bindFlag(m)...)
	}
	// The /dev/shm that --contain makes is too small for a data loader.
	args = append(args, bindFlag(plan.Mount{Inside: "/dev/shm", Host: "/dev/shm"})...)

	args = append(args, b.Image)
	return append(args, argv...)
}

// runArgs returns the arguments for Podman or Docker.
func (e Engine) runArgs(b Box, mounts []plan.Mount, argv []string) []string {
	args := []string{
		"run", "--rm", "--interactive", "--pull=never", "--log-driver=none", "--stop-timeout=150",
		// The host's network lets nodes reach each other, and its IPC gives shared memory its full size.
		"--network=host", "--uts=host", "--ipc=host",
		"--security-opt=label=disable", "--pids-limit=-1", "--workdir=/",
		fmt.Sprintf("--user=%d:%d", os.Getuid(), os.Getgid()),
		"--entrypoint=" + argv[0],
	}
	if b.Privileged {
		args = append(args, "--privileged", "--ulimit=memlock=-1")
	}
	if e.Name == Podman && os.Getuid() != 0 {
		args = append(args, "--userns=keep-id")
	}
	if b.GPUs {
		args = append(args, gpuFlags[e.Name])
		if b.Graphics {
			args = append(args, "--env=NVIDIA_DRIVER_CAPABILITIES=all")
		}
	}
	for _, m := range mounts {
		args = append(args, mountFlag(m)...)
	}

	args = append(args, b.Image)
	return append(args, argv[1:]...)
}

// gpuFlags show a container all of its host's GPUs.
var gpuFlags = map[string]string{Podman: "--device=nvidia.com/gpu=all", Docker: "--gpus=all"}

// makeMountPoint makes the place for a mount that lies in the container's /tmp, since Apptainer makes
// none inside another mount. If it cannot be made, the engine says so.
func makeMountPoint(m plan.Mount, tmp string) {
	below, isBelow := strings.CutPrefix(strings.TrimPrefix(m.Inside, "/var"), "/tmp/")
	info, err := os.Stat(m.Host)
	if !isBelow || err != nil {
		return
	}
	point := filepath.Join(tmp, below)
	if info.IsDir() {
		_ = os.MkdirAll(point, 0o700)
		return
	}
	_ = os.MkdirAll(filepath.Dir(point), 0o700)
	_ = os.WriteFile(point, nil, 0o600)
}

// bindFlag uses --bind, which is all that older Singularity has, unless a path needs quoting.
func bindFlag(m plan.Mount) []string {
	if strings.ContainsAny(m.Host+m.Inside, `,:\`) {
		return mountFlag(m)
	}
	bind := m.Host + ":" + m.Inside
	if m.ReadOnly {
		bind += ":ro"
	}
	return []string{"--bind", bind}
}

// mountFlag uses --mount, whose fields are quoted as in a CSV file.
func mountFlag(m plan.Mount) []string {
	fields := []string{"type=bind", "source=" + m.Host, "destination=" + m.Inside}
	if m.ReadOnly {
		fields = append(fields, "readonly")
	}
	var line strings.Builder
	_ = csv.NewWriter(&line).WriteAll([][]string{fields}) // Writing to a builder cannot fail.
	return []string{"--mount", strings.TrimSpace(line.String())}
}
