package target

import (
	"context"
	"os"
	"runtime"
	"slices"
	"sync"

	"github.com/sortie/sortie/internal/backend"
	kinds "github.com/sortie/sortie/internal/backend/all"
	"github.com/sortie/sortie/internal/env/container"
	"github.com/sortie/sortie/internal/env/gpu"
	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
)

// A Survey is what a target has, whatever the job. A cloud's has only Problems.
type Survey struct {
	System string `json:"system"`
	Arch   string `json:"arch"`
	// Scheduler is nil on a host that has none.
	Scheduler *backend.Overview `json:"slurm"`
	// Engines and GPUs are those that the host has after the target's setup.
	Engines []string `json:"engines"`
	GPUs    []string `json:"gpus"`
	Root    Space    `json:"root"`
	Scratch []Space  `json:"scratch"`
	// CacheInHome is set if the cache lies in the home folder, and not in scratch space there.
	CacheInHome bool         `json:"cache_in_home"`
	Problems    problem.List `json:"problems"`
}

// Survey implements Target.
func (s *Site) Survey(ctx context.Context, t plan.Target) (Survey, error) {
	if s.service != nil {
		if err := s.service.LogIn(ctx); err != nil {
			return Survey{}, err
		}
		return Survey{Problems: s.service.Survey(ctx)}, ctx.Err()
	}
	login, err := s.host.LoginEnv()
	if err != nil {
		return Survey{}, err
	}
	v := Survey{System: systemName(), Arch: runtime.GOARCH}
	var found [3]problem.List
	var looks sync.WaitGroup
	looks.Go(func() { found[0] = s.surveyStorage(ctx, login, &v) })
	looks.Go(func() { found[1] = s.surveyPrograms(ctx, t, login, &v) })
	looks.Go(func() { v.Scheduler, found[2] = s.detectScheduler(ctx, t) })
	looks.Wait()
	v.Problems.Add(slices.Concat(found[:]...)...)
	return v, ctx.Err()
}

// detectScheduler describes the first that this host has. Only the problems of the target's own kind count.
func (s *Site) detectScheduler(ctx context.Context, t plan.Target) (*backend.Overview, problem.List) {
	var problems problem.List
	for _, kind := range kinds.Kinds {
		if kind.Detect == nil {
			continue
		}
		overview, found := kind.Detect(ctx, t, s.host)
		if kinds.IsOf(s.config.Target, kind) {
			problems = found
		}
		if overview != nil {
			overview.Kind = kind.Name
			return overview, problems
		}
	}
	return nil, problems
}

func (s *Site) surveyStorage(ctx context.Context, login shell.Environ, v *Survey) problem.List {
	var r Report
	problems := s.checkRoot(ctx, &r)
	v.Root = Space{Path: string(s.root), Writable: problems == nil, Free: r.Free}
	home, _ := os.UserHomeDir() // without one, nothing is in it
	v.Scratch = findScratch(login, home)
	v.CacheInHome = isBelow(string(s.cache), home) && !slices.ContainsFunc(v.Scratch, func(space Space) bool { return isBelow(string(s.cache), space.Path) })
	return problems
}

func (s *Site) surveyPrograms(ctx context.Context, t plan.Target, login shell.Environ, v *Survey) (problems problem.List) {
	env, _, err := s.trySteps(ctx, shell.Steps(targetSetup, t.Setup))
	if err != nil {
		env = login
		_, problems = s.probe(ctx, t, &plan.Role{}, Probe{}) // for a check's own explanation
	}
	for _, engine := range container.Engines {
		if _, err := process.LookPath(engine, env["PATH"], ""); err == nil {
			v.Engines = append(v.Engines, engine)
		}
	}
	if !s.config.Traits.HasLoginNode { // a login node's are not the cluster's
		for _, g := range gpu.List(ctx, env) {
			v.GPUs = append(v.GPUs, g.Name)
		}
	}
	return problems
}

var prettyName = text.Pattern(`(?m)^PRETTY_NAME="?([^"\n]+)`)

func systemName() string {
	release, _ := os.ReadFile("/etc/os-release") // not every system has one
	if m := prettyName().FindSubmatch(release); m != nil {
		return string(m[1])
	}
	return runtime.GOOS
}
