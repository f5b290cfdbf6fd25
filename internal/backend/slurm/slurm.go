// Package slurm is the backend that runs a job as one Slurm allocation.
//
// It reads Slurm's text output, since its JSON differs between versions and is
// wrong in some, and it needs no accounting.
package slurm

import (
	"sync"
	"sync/atomic"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/store/dir"
)

// Backend implements backend.Backend on a login node.
type Backend struct {
	store  dir.Store
	tools  tools
	jobEnv shell.Environ
	// identity is the cluster's, once Slurm has told it.
	identity atomic.Pointer[string]

	// route is what a target's modules and envs have added to the variables of tools, if anything.
	route shell.Environ
	// routes holds the route of each setup that has been tried, and routed the backend for each route.
	routes, routed sync.Map
}

var (
	_ backend.PlaceChecker = (*Backend)(nil)
	_ backend.Locator      = (*Backend)(nil)
)

// New returns a backend that runs Slurm's commands in the environment that
// toolEnv returns, and whose jobs log in starting from jobEnv.
func New(s dir.Store, toolEnv func() (shell.Environ, error), jobEnv shell.Environ) *Backend {
	toolEnvOutsideJob := func() (shell.Environ, error) {
		env, err := toolEnv()
		return outsideJob(env), err
	}
	return &Backend{store: s, tools: newTools(toolEnvOutsideJob), jobEnv: outsideJob(jobEnv)}
}

// outsideJob drops what an enclosing allocation set, which would pin or break the new job.
func outsideJob(env shell.Environ) shell.Environ {
	outside := env.Without("SLURM_*", "SLURMD_*", "SRUN_*", "PMI_*", "PMIX_*")
	if env["SLURM_JOB_ID"] != "" {
		outside = outside.Without("TMPDIR").Without(gpuVariables...)
	}
	return outside.With(env.Only("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "SLURM_JWT"))
}
