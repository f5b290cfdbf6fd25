package provision

import (
	"context"
	"errors"
	"path/filepath"

	"github.com/sortie/sortie/internal/env/container"
	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
)

// HostEnviron returns the variables with which a role's engine and tools are
// found: those of a login, the target's setup and the role's modules.
func HostEnviron(ctx context.Context, base shell.Environ, p *plan.Plan, role *plan.Role, dir string) (shell.Environ, error) {
	// Binds that a profile sets would show every container the user's files.
	// Those of the target and of the job's modules are meant, and often lead to the site's network.
	var steps []shell.Step
	if p.Target.Traits.LoginShell && p.Engages(role) {
		steps = append(steps, shell.Unset(container.SettingPrefixes...))
	}
	steps = append(steps, shell.Steps("target setup", p.Target.Setup)...)
	steps = append(steps, shell.Steps("setup", plan.Setup{Modules: role.Setup.Modules})...)

	env := container.WithoutSettings(base)
	return shell.Session{Login: p.Target.Traits.LoginShell, Env: env, Dir: dir, Steps: steps}.Run(ctx)
}

// HostMounts returns a role's mounts with absolute paths, given its HostEnviron.
// Those from the project are left out if project is "".
func HostMounts(role *plan.Role, host shell.Environ, project string) (mounts []plan.Mount, err error) {
	env := host.WithEnvs(role.Setup.Envs)
	for _, m := range role.Mounts {
		switch {
		case !m.IsInProject():
			m.Host, err = Expand(m.Host, env)
		case project == "":
			continue
		default:
			m.Host = filepath.Join(project, m.Host)
		}
		if err != nil {
			return nil, err
		}
		mounts = append(mounts, m)
	}
	return mounts, nil
}

// Expand makes a path on the target absolute, with the variables of env.
func Expand(given string, env shell.Environ) (string, error) {
	// $PWD would be some temporary folder, and never the one that was meant.
	path, err := shell.ExpandPath(given, func() (shell.Environ, error) { return env.Without("PWD", "OLDPWD"), nil })
	if unset, ok := errors.AsType[shell.UnsetError](err); ok {
		const format = "the path %s uses $%s, which is not set on the target before the job starts"
		return "", problem.Errorf(problem.BadValue, format, given, unset.Name).
			WithFix("write it out, or set it under the target's or the job's `envs`; $$ is a dollar sign")
	}
	return path, err
}
