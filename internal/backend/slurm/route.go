package slurm

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"strings"

	"github.com/sortie/sortie/internal/env/gpu"
	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
)

// Some sites supply Slurm's commands as a module, or let a module pick one of several clusters. So a job is
// checked and submitted after its target's modules and envs. What those change is called the route. A route that
// leads to another Slurm than a login's is stored with the run, so that asking about the run loads no module.

// after returns the backend whose commands run after a target's modules and envs.
func (b *Backend) after(ctx context.Context, setup plan.Setup) *Backend {
	if len(setup.Modules) == 0 && len(setup.Envs) == 0 {
		return b
	}
	key := fmt.Sprintf("%q %q", setup.Modules, setup.Envs)
	if route, isKnown := b.routes.Load(key); isKnown {
		return b.via(route.(shell.Environ))
	}

	route, err := b.findRoute(ctx, setup)
	if err != nil {
		return b // The check tries the setup too, and says what is wrong with it.
	}
	b.routes.Store(key, route)
	return b.via(route)
}

// findRoute returns the variables that a setup's modules and envs change.
func (b *Backend) findRoute(ctx context.Context, setup plan.Setup) (shell.Environ, error) {
	login, err := b.tools.env()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, toolTimeout)
	defer cancel()
	loadModules := shell.Session{Env: login, Dir: "/", Steps: shell.Steps("", plan.Setup{Modules: setup.Modules})}
	env, err := loadModules.Run(ctx)
	if err != nil {
		return nil, err
	}
	for _, e := range setup.Envs {
		env[e.Name] = e.Expand(strings.Clone, func(name string) string { return env[name] })
	}

	// A PATH that was written for the job need not have Slurm on it.
	if !strings.Contains(env["PATH"], login["PATH"]) {
		env["PATH"] += ":" + login["PATH"]
	}
	route := outsideJob(env).Without("PWD", "TMPDIR").Without(gpuVariables...)
	maps.DeleteFunc(route, func(name, value string) bool { return login[name] == value })
	return route, nil
}

// gpuVariables tell a process which GPUs are its own.
var gpuVariables = []string{gpu.Visible, "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"}

// via returns the backend whose commands run with a route's variables. Equal routes give the same one.
func (b *Backend) via(route shell.Environ) *Backend {
	if len(route) == 0 {
		return b
	}
	routed := &Backend{store: b.store, tools: b.tools, jobEnv: b.jobEnv, route: route}
	routed.tools.env = func() (shell.Environ, error) {
		login, err := b.tools.env()
		return login.With(route), err
	}
	known, _ := b.routed.LoadOrStore(strings.Join(route.List(), "\x00"), routed)
	return known.(*Backend)
}

// leadsElsewhere reports whether a route leads to other commands, or to another cluster, than a login's.
func (b *Backend) leadsElsewhere(route shell.Environ) bool {
	if len(route.Only("SLURM_*")) > 0 {
		return true
	}
	login, _ := b.tools.env() // There is no route without it.
	for _, name := range []string{"sbatch", "squeue"} {
		before, _ := process.LookPath(name, login["PATH"], "")
		after, _ := process.LookPath(name, login.With(route)["PATH"], "")
		if before != after {
			return true
		}
	}
	return false
}

func routeKey(id string) string { return run.Folder(id).Launch() + "/route" }

// recordRoute stores a route for ofRun, if the run cannot be found without it.
func (b *Backend) recordRoute(ctx context.Context, id string, route shell.Environ) error {
	if !b.leadsElsewhere(route) {
		return nil
	}
	return store.PutJSON(ctx, b.store, routeKey(id), storedRoute{Variables: text.Convert[text.Raw](route.List())})
}

// A storedRoute has a route's variables as NAME=value.
type storedRoute struct {
	Variables []text.Raw `json:"variables"`
}

// ofRun returns the backend that has a run's job.
func (b *Backend) ofRun(ctx context.Context, id string) (*Backend, error) {
	var stored storedRoute
	err := store.GetJSON(ctx, b.store, routeKey(id), &stored)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return b.via(shell.Parse(text.Convert[string](stored.Variables))), nil
}
