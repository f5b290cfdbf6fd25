// Package shell gives a job the environment that its user means: the login
// shell's, changed by modules, variables and setup steps.
package shell

import (
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/plan"
)

// Environ is a set of environment variables.
type Environ map[string]string

// Parse reads NAME=value pairs.
func Parse(pairs []string) Environ {
	env := Environ{}
	for _, pair := range pairs {
		if name, value, ok := strings.Cut(pair, "="); ok && name != "" {
			env[name] = value
		}
	}
	return env
}

// Current returns this process's environment.
func Current() Environ { return Parse(os.Environ()) }

// List returns sorted NAME=value pairs. It is never nil, which exec would take for "inherit".
func (e Environ) List() []string {
	pairs := make([]string, 0, len(e))
	for _, name := range slices.Sorted(maps.Keys(e)) {
		pairs = append(pairs, name+"="+e[name])
	}
	return pairs
}

// With returns a copy of e with other's variables on top.
func (e Environ) With(other Environ) Environ {
	merged := Environ{}
	maps.Copy(merged, e)
	maps.Copy(merged, other)
	return merged
}

// WithEnvs returns a copy of e with variables set in order, as the step of Exports would set them.
func (e Environ) WithEnvs(envs []plan.Env) Environ {
	merged := e.With(nil)
	for _, env := range envs {
		merged[env.Name] = env.Expand(strings.Clone, func(name string) string { return merged[name] })
	}
	return merged
}

// Without returns a copy of e less the named variables. A name may end in *.
func (e Environ) Without(names ...string) Environ {
	kept := e.With(nil)
	maps.DeleteFunc(kept, func(name, _ string) bool { return matches(name, names) })
	return kept
}

// Only returns a copy of e with just the named variables. A name may end in *.
func (e Environ) Only(names ...string) Environ {
	kept := e.With(nil)
	maps.DeleteFunc(kept, func(name, _ string) bool { return !matches(name, names) })
	return kept
}

func matches(name string, patterns []string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		if prefix, isPrefix := strings.CutSuffix(pattern, "*"); isPrefix {
			return strings.HasPrefix(name, prefix)
		}
		return name == pattern
	})
}

// BeforeLogin returns the part of e that a fresh login would start from.
func (e Environ) BeforeLogin() Environ {
	return e.Only("HOME", "USER", "LOGNAME", "SHELL", "LANG", "LC_*", "TZ", "KRB5CCNAME", "SLURM_CONF").
		With(Environ{"PATH": "/usr/local/bin:/usr/bin:/bin"})
}

// Detached returns e less what dies with an ssh connection, or leads back to the laptop.
func (e Environ) Detached() Environ {
	return e.Without("SSH_*", "DISPLAY", "XAUTHORITY", "XDG_SESSION_*", "DBUS_SESSION_BUS_ADDRESS")
}

// Save writes e to a private file, with NULs between the variables, since a value may hold anything else.
func (e Environ) Save(path string) error {
	return os.WriteFile(path, []byte(strings.Join(e.List(), "\x00")), 0o600)
}

// Load reads what Save wrote.
func Load(path string) (Environ, error) {
	data, err := os.ReadFile(path)
	return Parse(strings.Split(string(data), "\x00")), err
}

// Dump saves this process's environment. A Session has the runner do so,
// since not every system's env can keep values with newlines apart.
func Dump(path string) error { return Current().Save(path) }
