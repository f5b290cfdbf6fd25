// Package all lists the kinds of target. It is the only place that turns a kind's name into its code.
package all

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/backend/gce"
	"github.com/sortie/sortie/internal/backend/googlecloud"
	"github.com/sortie/sortie/internal/backend/kubernetes"
	"github.com/sortie/sortie/internal/backend/proc"
	"github.com/sortie/sortie/internal/backend/slurm"
	"github.com/sortie/sortie/internal/backend/vertex"
	"github.com/sortie/sortie/internal/cloud/google"
	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
)

// Kinds lists the kinds of target.
var Kinds = []backend.Kind{
	proc.Local,
	proc.SSH,
	slurm.Kind,
	vertex.Kind,
	gce.Kind,
	kubernetes.Kind,
}

// Local is the kind, and the name, of the target that always exists.
var Local = proc.Local

// SharedKeys are the settings that a target of any kind may have, to reach buckets and registries.
var SharedKeys = []backend.Key{googlecloud.EndpointKey}

// accessOptions names the options without which a target's runs cannot be reached.
var accessOptions = []string{"google", "kubernetes"}

// AccessOptions returns those of a target's options. The others only shape new runs, and may hold secrets.
func AccessOptions(options plan.Options) plan.Options {
	kept := maps.Clone(options)
	maps.DeleteFunc(kept, func(name string, _ json.RawMessage) bool { return !slices.Contains(accessOptions, name) })
	if len(kept) == 0 {
		return nil
	}
	return kept
}

// Get returns a kind by its name.
func Get(name string) (backend.Kind, error) {
	for _, kind := range Kinds {
		if kind.Name == name {
			return kind, nil
		}
	}
	return backend.Kind{}, problem.Errorf(problem.BadTarget, "this sortie has no target kind %q", name).
		WithFix("upgrade sortie")
}

// IsOf reports whether a target is of a kind.
func IsOf(t plan.Target, kind backend.Kind) bool { return t.Kind == kind.Name }

// IsSamePlace reports whether two entries of the targets file lead to the same runs.
// The local target moves with sortie's home, and takes its runs along.
func IsSamePlace(a, b backend.Config) bool {
	kind, err := Get(a.Kind)
	if err != nil || a.Kind != b.Kind || a.Host != b.Host {
		return false
	}
	hasSameRoot := a.Root == b.Root || kind.Traits.IsLocal
	return hasSameRoot && kind.PlaceOf(a.Options) == kind.PlaceOf(b.Options)
}

// Keys lists the settings of all kinds, each once.
func Keys() []backend.Key {
	var keys []backend.Key
	for _, kind := range Kinds {
		for _, key := range kind.Keys {
			isListed := slices.ContainsFunc(keys, func(listed backend.Key) bool { return listed.Name == key.Name })
			if !isListed {
				keys = append(keys, key)
			}
		}
	}
	return append(keys, SharedKeys...)
}

// TraitsOf returns a target's traits. One that was stored without any has those of its kind.
func TraitsOf(t plan.Target) plan.Traits {
	if t.Traits != (plan.Traits{}) {
		return t.Traits
	}
	kind, _ := Get(t.Kind) // Opening the target says that its kind is unknown.
	return kind.Traits
}

// Runs returns a reader of the runs in a store, whichever release has stored them.
func Runs(s store.Store) run.Reader {
	return run.Reader{Store: s, TraitsOf: TraitsOf}
}

// Registries returns the way to the clouds' image registries, for a target with these options.
func Registries(options plan.Options, env shell.Environ) backend.RegistryAccess {
	return google.Connect(google.SettingsOf(options).Endpoint, env)
}
