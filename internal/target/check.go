package target

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/lib/safefile"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	stores "github.com/sortie/sortie/internal/store/all"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/internal/store/snapshot"
)

const probePatience = 2 * time.Minute

// Check implements Target.
func (s *Site) Check(ctx context.Context, q CheckRequest) (Report, error) {
	// The backend may settle options in the plan, and the caller's must not change.
	q.Plan = new(*q.Plan)
	if s.service != nil {
		return s.checkService(ctx, q.Plan)
	}
	if err := s.pin(q.Plan); err != nil {
		return Report{}, err
	}
	home, _ := os.UserHomeDir()
	r := Report{Root: string(s.root), Arch: runtime.GOARCH, CacheInHome: isBelow(string(s.cache), home), Probed: make([]Probed, len(q.Probes))}
	found := make([]problem.List, 2+len(q.Probes))
	var checks sync.WaitGroup
	checks.Go(func() { found[0] = slices.Concat(s.checkRoot(ctx, &r), s.checkCache(q.Plan), checkPaths(q.Plan)) })
	checks.Go(func() {
		r.Request, found[1] = s.backend.Prepare(ctx, q.Plan, run.Key{Run: q.Plan.ID})
	})
	checks.Go(func() { // in turn: a setup need not be safe to run beside itself
		for i, probe := range q.Probes {
			r.Probed[i], found[2+i] = s.probe(ctx, q.Plan.Target, &q.Plan.Roles[i], probe)
		}
	})
	checks.Wait()
	r.Problems.Add(slices.Concat(found...)...)
	return r, ctx.Err()
}

// isBelow follows links, since ~/scratch is often one.
func isBelow(path, folder string) bool {
	for ; filepath.Dir(path) != path; path = filepath.Dir(path) {
		if resolved, err := filepath.EvalSymlinks(path); err == nil {
			folder, _ = filepath.EvalSymlinks(folder)
			return strings.HasPrefix(resolved+"/", folder+"/")
		}
	}
	return false
}

// tryWriting really writes, since neither permissions nor free space show a full quota.
func tryWriting(folder string) error {
	trial := safefile.TempName(folder + "/trial")
	if err := safefile.Write(trial, strings.NewReader(strings.Repeat("\n", 8<<10)), 0o600); err != nil {
		return err
	}
	return os.Remove(trial)
}

func (s *Site) checkCache(p *plan.Plan) problem.List {
	if !p.NeedsSupplies() || s.cache == s.root {
		return nil
	}
	return unwritable("cache", s.cache, tryWriting(string(s.cache)))
}

func (s *Site) checkRoot(ctx context.Context, r *Report) problem.List {
	err := tryWriting(s.root.Path(run.Dir))
	if err == nil {
		r.Free, err = s.root.Free()
	}
	if err == nil {
		r.Packs, err = snapshot.Packs(ctx, s.store)
	}
	return unwritable("root", s.root, err)
}

func unwritable(key string, folder dir.Store, err error) problem.List {
	if err == nil {
		return nil
	}
	p := problem.First(err)
	if cause := errors.Unwrap(err); cause != nil {
		err = cause
	}
	p.Message = fmt.Sprintf("cannot write to the %s %s: %v", key, folder, err)
	if p.ID != "disk-full" {
		p.ID, p.Fix = "permission-denied", "set the target's "+key+" to a folder that you can write; quote a ~ or $, or this machine's shell expands it"
	}
	return problem.List{p}
}

// probe runs the target's setup and the harmless part of the job's. It goes on
// past an unknown module, so that all of them are reported.
func (s *Site) probe(ctx context.Context, t plan.Target, role *plan.Role, probe Probe) (Probed, problem.List) {
	var problems problem.List
	steps := slices.Concat(shell.Steps(targetSetup, t.Setup), shell.Steps("setup", probe.Setup))
	for {
		env, output, err := s.trySteps(ctx, steps)
		failed, isStep := errors.AsType[*shell.StepError](err)
		switch {
		case err == nil && problems == nil:
			probed := describe(env, probe.Programs)
			probed.Engine, problems = checkNeeds(t, role, env)
			return probed, append(problems, checkURLs(ctx, stores.Access{Options: t.Options, Env: env}, *role)...)
		case err == nil:
			return Probed{}, problems
		case !isStep:
			return Probed{}, append(problems, problem.Warnf(problem.SetupFailed, "could not try the setup on %s: %v", t.Name, err).WithFix("make sure that it ends without asking anything"))
		}
		module, isModule := strings.CutPrefix(failed.Name, shell.ModuleStep)
		if !isModule {
			if problems == nil { // otherwise it may only be missing a module
				problems.Add(setupProblem(t, failed, output))
			}
			return Probed{}, problems
		}
		if failed.Exit.Code == 127 {
			return Probed{}, problem.List{problem.Errorf(problem.UnknownModule, "cannot load %s: %s has no `module` command", module, t.Name).
				WithFix("move the modules from the job to the target that has them")}
		}
		at := slices.IndexFunc(steps, func(step shell.Step) bool { return step.Name == failed.Name })
		problems.Add(s.moduleProblem(ctx, t, module, output, steps[:at]))
		steps = slices.Delete(steps, at, at+1)
	}
}

const targetSetup = "target setup"

func (s *Site) trySteps(ctx context.Context, steps []shell.Step) (env shell.Environ, output string, err error) {
	ctx, cancel := context.WithTimeout(ctx, probePatience)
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
	env, err = shell.Session{
		Login: s.config.Traits.LoginShell, Env: s.host.JobEnv.With(shell.Environ{"SORTIE_OUTPUT": scratch}), Dir: scratch, Steps: steps, Output: log,
		OnStart: func(child *process.Child) { shells = append(shells, child) },
	}.Run(ctx)
	for _, child := range shells {
		child.KillGroup()
	}
	printed, _ := os.ReadFile(log.Name())
	return env, string(printed), err
}

func describe(env shell.Environ, programs []string) Probed {
	p := Probed{Paths: map[string]string{}, Variables: map[string]bool{}}
	for name, value := range env {
		p.Variables[name] = value != ""
	}
	// With a folder of the project on the PATH, a program that is not found here may yet be there.
	open := slices.ContainsFunc(filepath.SplitList(env["PATH"]), func(dir string) bool {
		return dir != "" && !filepath.IsAbs(dir) || strings.HasPrefix(dir, env["SORTIE_OUTPUT"])
	})
	for _, name := range programs {
		if path, err := process.LookPath(name, env["PATH"], ""); err == nil || !open {
			p.Paths[name] = path
		}
	}
	return p
}

func setupProblem(t plan.Target, failed *shell.StepError, output string) problem.Problem {
	message := fmt.Sprintf("on %s, %v", t.Name, failed)
	if last := text.LastLines(output, 2); last != nil {
		message += ": " + strings.Join(last, "; ")
	}
	switch {
	case failed.Noise != "":
		return problem.Errorf(problem.SetupFailed, "%s", message).WithFix("correct the login scripts in your home folder there")
	case strings.HasPrefix(failed.Name, targetSetup):
		return problem.Errorf(problem.SetupFailed, "%s", message).
			WithFix("correct the target's setup; a step that works only inside a job belongs in the job's `setup`")
	}
	return problem.Warnf(problem.SetupFailed, "%s", message).WithFix("correct the job's setup, unless this step works only inside the job")
}

func (s *Site) moduleProblem(ctx context.Context, t plan.Target, module, output string, before []shell.Step) problem.Problem {
	_, listing, _ := s.trySteps(ctx, append(slices.Clone(before), shell.Step{Script: "echo; echo =sortie=; module -t avail 2>&1"}))
	_, listing, _ = strings.Cut(listing, "=sortie=")
	family, _, _ := strings.Cut(strings.ToLower(module), "/")
	var all, alike []string
	for _, name := range strings.Fields(listing) {
		if strings.HasSuffix(name, ":") || strings.HasSuffix(name, "/") {
			continue
		}
		if all = append(all, name); strings.Contains(strings.ToLower(name), family) {
			alike = append(alike, name)
		}
	}
	if alike == nil {
		alike = all
	}
	fix := fmt.Sprintf("`module spider %s` there lists its versions and what they need first", family)
	if alike != nil {
		fix = "it offers " + text.Some(alike, 12) + "; " + fix
	}
	why := ""
	if said := strings.Fields(output); !strings.Contains(output, "unknown") && said != nil {
		why = ": " + text.Printable(strings.Join(said[:min(len(said), 30)], " "))
	}
	return problem.Errorf(problem.UnknownModule, "%s cannot load the module %s%s", t.Name, module, why).WithFix("%s", fix)
}
