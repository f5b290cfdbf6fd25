package provision

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/plan"
)

// HostEnviron returns the variables with which a role's engine and tools are
// found: those of a login, the target's setup and the role's modules.
func HostEnviron(ctx context.Context, base shell.Environ, p *plan.Plan, role *plan.Role, dir string) (shell.Environ, error) {
	steps := shell.Steps("target setup", p.Target.Setup)
	steps = append(steps, shell.Steps("setup", plan.Setup{Modules: role.Setup.Modules})...)
	return shell.Session{Login: p.Target.Traits.LoginShell, Env: base, Dir: dir, Steps: steps}.Run(ctx)
}

// HostMounts returns a role's mounts with absolute paths. Those from the project are left out if project is "".
func HostMounts(role *plan.Role, project string) (mounts []plan.Mount) {
	for _, m := range role.Mounts {
		switch {
		case !m.IsInProject():
			m.Host = Expand(m.Host)
		case project == "":
			continue
		default:
			m.Host = filepath.Join(project, m.Host)
		}
		mounts = append(mounts, m)
	}
	return mounts
}

// Expand makes a path on the target absolute. ~ and relative paths start from the home folder.
func Expand(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	home, _ := os.UserHomeDir()
	return filepath.Join(home, strings.TrimPrefix(path+"/", "~/"))
}
