// Package container runs commands in images, with whichever engine a host has.
package container

import (
	"cmp"
	"os"
	"os/exec"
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
	PodmanHPC   = "podman-hpc"
	Podman      = "podman"
	Docker      = "docker"
	Enroot      = "enroot"
)

// Engines lists them all, in the order in which they are preferred.
var Engines = []string{Apptainer, Singularity, PodmanHPC, Podman, Docker, Enroot}

// Pyxis is no engine, but the plugin through which users know enroot. A cluster that
// has it has enroot on its compute nodes, and often not on its login nodes.
const Pyxis = "pyxis"

// An Engine is one of Engines, and the environment in which it was found.
type Engine struct {
	Name, Path string
	Env        shell.Environ
	// siteSettings are the binds and variables that the host has set for every container.
	siteSettings shell.Environ
	// servesOtherMachines is set if an image that is imported here will be run elsewhere.
	servesOtherMachines bool
}

// UsesSIF reports whether the engine is Apptainer, under either of its names.
func UsesSIF(engine string) bool { return engine == Apptainer || engine == Singularity }

// RunsFiles reports whether the engine runs image files, and not images from a storage of its own.
func RunsFiles(engine string) bool { return UsesSIF(engine) || engine == Enroot }

// Choose picks, among the engines for which has is true, the one to run an image with.
func Choose(t plan.Target, image *plan.Image, has func(engine string) bool) (string, error) {
	candidates := slices.Clone(Engines)
	switch {
	case t.Engine != "":
		candidates = []string{t.Engine}
	case t.Traits.IsLocal: // Podman or Docker there has the image already, or builds it anyway.
		candidates = []string{Podman, Docker, Apptainer, Singularity, Enroot}
	}

	usual := Apptainer
	switch image.Format {
	case plan.SIF:
		candidates = slices.DeleteFunc(candidates, func(name string) bool { return !UsesSIF(name) })
	case plan.SquashFS:
		usual = Enroot
		candidates = slices.DeleteFunc(candidates, func(name string) bool { return name != Enroot })
	}
	if i := slices.IndexFunc(candidates, has); i >= 0 {
		return candidates[i], nil
	}

	lacking := cmp.Or(strings.Join(candidates, " or "), usual)
	return "", problem.Errorf(problem.NoContainerEngine, "%s has no %s to run %s with", t.Name, lacking, image.Given).
		WithFix("on a cluster, add its module to the target, as in `modules: [apptainer]`, " +
			"or `engine: pyxis` if srun takes --container-image; elsewhere, install Podman or Apptainer")
}

// SettingPrefixes start the names of the variables by which a host adds binds and variables to every container.
var SettingPrefixes = []string{
	"APPTAINER_BIND", "APPTAINER_MOUNT", "APPTAINERENV_",
	"SINGULARITY_BIND", "SINGULARITY_MOUNT", "SINGULARITYENV_",
}

// WithoutSettings returns env less the variables of SettingPrefixes.
func WithoutSettings(env shell.Environ) shell.Environ { return env.Without(settingPatterns()...) }

func settingPatterns() (patterns []string) {
	for _, prefix := range SettingPrefixes {
		patterns = append(patterns, prefix+"*")
	}
	return patterns
}

// Find returns the engine for an image among the programs of env.
func Find(t plan.Target, image *plan.Image, env shell.Environ) (e Engine, err error) {
	e.Env = WithoutSettings(env)
	e.siteSettings = env.Only(settingPatterns()...)
	e.servesOtherMachines = t.Traits.HasLoginNode
	// A job may have inherited this from a login node, and Podman refuses one that does not exist.
	if _, err := os.Stat(env["XDG_RUNTIME_DIR"]); err != nil {
		delete(e.Env, "XDG_RUNTIME_DIR")
	}

	e.Name, err = Choose(t, image, func(name string) bool {
		e.Path, _ = process.LookPath(name, env["PATH"], "")
		return e.Path != ""
	})
	return e, err
}

// with returns the engine with more variables.
func (e Engine) with(env shell.Environ) Engine {
	e.Env = e.Env.With(env)
	return e
}

func (e Engine) command(args ...string) *exec.Cmd {
	cmd := exec.Command(e.Path, args...)
	cmd.Env = e.Env.List()
	return cmd
}
