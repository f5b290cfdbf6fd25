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
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
)

// A Survey is what a target has, whatever the job. A platform's has only Platform and Problems.
type Survey struct {
	Platform backend.Description `json:"platform,omitzero"`

	System string `json:"system"`
	Arch   string `json:"arch"`
	// Scheduler is nil on a host that has none.
	Scheduler *backend.Overview `json:"slurm"`
	// Engines and GPUs are those that the host has after the target's setup.
	Engines []string `json:"engines"`
	GPUs    []string `json:"gpus"`
	Root    Space    `json:"root"`
	Scratch []Space  `json:"scratch"`
	// RootInHome and CacheInHome are set if that lies in the home folder, and not in scratch space there.
	RootInHome  bool         `json:"root_in_home"`
	CacheInHome bool         `json:"cache_in_home"`
	Problems    problem.List `json:"problems"`
}

// Survey implements Target.
func (s *Site) Survey(ctx context.Context, t plan.Target) (Survey, error) {
	if s.service == nil {
		return s.surveyHost(ctx, t)
	}
	if err := s.service.LogIn(ctx); err != nil {
		return Survey{}, err
	}

	var survey Survey
	if describer, ok := s.backend.(backend.Describer); ok {
		var err error
		if survey.Platform, err = describer.Describe(ctx); err != nil {
			return Survey{}, err
		}
	}
	survey.Problems = s.service.Survey(ctx)
	return survey, ctx.Err()
}

func (s *Site) surveyHost(ctx context.Context, t plan.Target) (Survey, error) {
	login, err := s.host.LoginEnv()
	if err != nil {
		return Survey{}, err
	}

	// Each part fills in fields of its own.
	survey := Survey{System: systemName(), Arch: runtime.GOARCH}
	var ofFolders, ofPrograms, ofScheduler problem.List
	var parts sync.WaitGroup
	parts.Go(func() { ofPrograms = s.surveyPrograms(ctx, t, login, &survey) })
	parts.Go(func() {
		projects := projectsOf(ctx, t)
		ofFolders = s.surveyFolders(ctx, login, projects, &survey)
		survey.Scheduler, ofScheduler = s.detectScheduler(ctx, t, s.likelyRoot(survey.RootInHome, survey.Scratch))

		// A project's scratch space may be named after an account that is none of the user's groups.
		if _, hasScratch := FirstWritable(survey.Scratch); !hasScratch && survey.Scheduler != nil {
			survey.Scratch = findScratch(login, append(projects, survey.Scheduler.Accounts...))
		}
	})
	parts.Wait()

	survey.Problems.Add(slices.Concat(ofFolders, ofPrograms, ofScheduler)...)
	return survey, ctx.Err()
}

// likelyRoot returns the folder that jobs will be submitted from, if the user takes the advice to use scratch space.
func (s *Site) likelyRoot(isRootInHome bool, spaces []Space) string {
	if scratch, exists := FirstWritable(spaces); exists && isRootInHome && s.config.Root == backend.DefaultRoot {
		return scratch.Path
	}
	return string(s.root)
}

// detectScheduler describes the first that this host has. Only the problems of the target's own kind count.
func (s *Site) detectScheduler(ctx context.Context, t plan.Target, root string) (*backend.Overview, problem.List) {
	var problems problem.List
	for _, kind := range kinds.Kinds {
		if kind.Detect == nil {
			continue
		}
		overview, found := kind.Detect(ctx, t, s.host, root)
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

func (s *Site) surveyFolders(ctx context.Context, login shell.Environ, projects []string, survey *Survey) problem.List {
	var report Report
	problems := s.checkRoot(ctx, &report)
	survey.Root = Space{Path: string(s.root), Writable: len(problems) == 0, Free: report.Free}

	survey.Scratch = findScratch(login, projects)
	survey.RootInHome = fillsHome(s.root, survey.Scratch)
	survey.CacheInHome = fillsHome(s.cache, survey.Scratch)
	return problems
}

func (s *Site) surveyPrograms(ctx context.Context, t plan.Target, login shell.Environ, survey *Survey) problem.List {
	env, problems := s.trySetup(ctx, t, shell.Steps(targetSetup, t.Setup))
	if len(problems) > 0 {
		env = login
	}
	for _, engine := range container.Engines {
		if hasAnyProgram(env, engine) {
			survey.Engines = append(survey.Engines, engine)
		}
	}
	// A login node's GPUs are not the cluster's.
	if !s.config.Traits.HasLoginNode {
		for _, found := range gpu.List(ctx, env) {
			survey.GPUs = append(survey.GPUs, found.Name)
		}
	}
	return problems
}

var prettyName = text.Pattern(`(?m)^PRETTY_NAME="?([^"\n]+)`)

func systemName() string {
	release, _ := os.ReadFile("/etc/os-release") // Not every system has one.
	if match := prettyName().FindSubmatch(release); match != nil {
		return string(match[1])
	}
	return runtime.GOOS
}
