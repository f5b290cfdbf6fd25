package target

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sortie/sortie/internal/env/provision"
	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	stores "github.com/sortie/sortie/internal/store/all"
)

// A Probe asks what a role's environment will be.
type Probe struct {
	// Setup is the part of the role's setup that is safe to run ahead of the job.
	Setup plan.Setup `json:"setup"`
	// Programs are to be looked up on the PATH that results.
	Programs []string `json:"programs"`
	// Secrets has those of the role's that its inputs in buckets may need. They are not stored.
	Secrets shell.Environ `json:"secrets,omitempty"`
}

// Probed answers a Probe. It is empty if the setup failed.
type Probed struct {
	Paths map[string]string `json:"paths"`
	// Variables tells, for each that is set, whether it has a value. The values stay where they are.
	Variables map[string]bool `json:"variables"`
	// Engine will run the role's image.
	Engine string `json:"engine"`
}

const (
	probeTimeout = 2 * time.Minute
	// targetSetup starts the names of the steps that come from the target.
	targetSetup = "target setup"
	// commandNotFound is the shell's exit code for that.
	commandNotFound = 127
)

// probe runs the target's setup and the harmless part of the job's, and checks the role's needs against the result.
func (s *Site) probe(ctx context.Context, t plan.Target, role *plan.Role, probe Probe) (Probed, problem.List) {
	steps := slices.Concat(shell.Steps(targetSetup, t.Setup), shell.Steps("setup", probe.Setup))
	env, problems := s.trySetup(ctx, t, steps)
	if len(problems) > 0 {
		return Probed{}, problems
	}
	probed := describeEnviron(env, probe.Programs)
	probed.Engine, problems = checkNeeds(ctx, t, role, env)
	problems = slices.Concat(checkRolePaths(t, role, env), problems)
	access := stores.Access{Options: t.Options, Env: provision.InputEnviron(env, role, probe.Secrets)}
	return probed, append(problems, checkURLs(ctx, access, *role)...)
}

// trySetup returns the variables after a setup, or else its problems.
// It goes on past an unknown module, so that all of them are reported.
func (s *Site) trySetup(ctx context.Context, t plan.Target, steps []shell.Step) (shell.Environ, problem.List) {
	var ofModules problem.List
	for {
		env, output, err := s.trySteps(ctx, steps)
		if err == nil {
			return env, ofModules
		}
		failed, isStep := errors.AsType[*shell.StepError](err)
		if !isStep {
			untried := problem.Warnf(problem.SetupFailed, "could not try the setup on %s: %w", t.Name, err).
				WithFix("make sure that it ends without asking anything")
			return nil, append(ofModules, untried)
		}

		module, isModule := strings.CutPrefix(failed.Name, shell.ModuleStep)
		switch {
		case !isModule && len(ofModules) > 0: // The step may only be missing one of those.
			return nil, ofModules
		case !isModule:
			return nil, problem.List{setupProblem(t, failed, output)}
		case failed.Exit.Code == commandNotFound:
			noModules := problem.Errorf(problem.UnknownModule, "cannot load %s: %s has no `module` command", module, t.Name).
				WithFix("move the modules from the job to the target that has them")
			return nil, problem.List{noModules}
		}

		at := slices.IndexFunc(steps, func(step shell.Step) bool { return step.Name == failed.Name })
		ofModules.Add(moduleProblem(t, module, output, s.listModules(ctx, steps[:at])))
		steps = slices.Delete(steps, at, at+1)
	}
}

// trySteps runs steps as a job would, and returns the variables after them and what they printed.
func (s *Site) trySteps(ctx context.Context, steps []shell.Step) (env shell.Environ, output string, err error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()

	// An empty folder stands in for the job's, so that a setup that writes leaves nothing.
	scratch, err := os.MkdirTemp("", "sortie-check-")
	if err != nil {
		return nil, "", err
	}
	defer os.RemoveAll(scratch)
	log, err := os.CreateTemp(scratch, ".log-")
	if err != nil {
		return nil, "", err
	}
	defer log.Close()

	var shells []*process.Child
	session := shell.Session{
		Login:   s.config.Traits.LoginShell,
		Env:     s.host.JobEnv.With(shell.Environ{"SORTIE_OUTPUT": scratch}),
		Dir:     scratch,
		Steps:   steps,
		Output:  log,
		OnStart: func(child *process.Child) { shells = append(shells, child) },
	}
	env, err = session.Run(ctx)
	for _, child := range shells {
		child.KillGroup()
	}
	printed, _ := os.ReadFile(log.Name()) // It only adds detail to a problem.
	return env, string(printed), err
}

func describeEnviron(env shell.Environ, programs []string) Probed {
	probed := Probed{Paths: map[string]string{}, Variables: map[string]bool{}}
	for name, value := range env {
		probed.Variables[name] = value != ""
	}

	// With a folder of the project on the PATH, a program that is not found here may yet be there.
	isInProject := func(folder string) bool {
		isRelative := folder != "" && !filepath.IsAbs(folder)
		return isRelative || strings.HasPrefix(folder, env["SORTIE_OUTPUT"])
	}
	searchesProject := slices.ContainsFunc(filepath.SplitList(env["PATH"]), isInProject)
	for _, name := range programs {
		found, err := process.LookPath(name, env["PATH"], "")
		if err == nil || !searchesProject {
			probed.Paths[name] = found
		}
	}
	return probed
}

func setupProblem(t plan.Target, failed *shell.StepError, output string) problem.Problem {
	message := fmt.Sprintf("on %s, %v", t.Name, failed)
	if last := text.LastLines(output, 2); last != nil {
		message += ": " + strings.Join(last, "; ")
	}
	p := problem.Errorf(problem.SetupFailed, "%s", message)
	switch {
	case failed.Noise != "":
		return p.WithFix("correct the login scripts in your home folder there")
	case strings.HasPrefix(failed.Name, targetSetup):
		return p.WithFix("correct the target's setup; a step that works only inside a job belongs in the job's `setup`")
	}
	return p.AsWarning().WithFix("correct the job's setup, unless this step works only inside the job")
}

// listModules returns those that are on offer after some steps, or none if they cannot be listed.
func (s *Site) listModules(ctx context.Context, before []shell.Step) []string {
	const marker = "=sortie="
	list := shell.Step{Script: "echo; echo " + marker + "; module -t avail 2>&1"}
	_, output, _ := s.trySteps(ctx, append(slices.Clone(before), list))
	_, listing, _ := strings.Cut(output, marker)

	// The listing also has the folders that hold the modules, and the names of their families.
	return slices.DeleteFunc(strings.Fields(listing), func(name string) bool {
		return strings.HasSuffix(name, ":") || strings.HasSuffix(name, "/")
	})
}

// moduleProblem explains a module that has failed to load, with this output.
func moduleProblem(t plan.Target, module, output string, offered []string) problem.Problem {
	family, _, _ := strings.Cut(strings.ToLower(module), "/")
	var alike []string
	for _, name := range offered {
		if strings.Contains(strings.ToLower(name), family) {
			alike = append(alike, name)
		}
	}
	if len(alike) == 0 {
		alike = offered
	}
	fix := fmt.Sprintf("`module spider %s` there lists its versions and what they need first", family)
	if len(alike) > 0 {
		fix = "it offers " + text.Some(alike, 12) + "; " + fix
	}

	message := fmt.Sprintf("%s cannot load the module %s", t.Name, module)
	if words := strings.Fields(output); len(words) > 0 && !strings.Contains(output, "unknown") {
		words = words[:min(len(words), 30)]
		message += ": " + text.Printable(strings.Join(words, " "))
	}
	return problem.Errorf(problem.UnknownModule, "%s", message).WithFix("%s", fix)
}
