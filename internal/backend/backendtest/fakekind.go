package backendtest

import (
	"github.com/sortie/sortie/internal/backend"
	kinds "github.com/sortie/sortie/internal/backend/all"
	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/storetest"
	"github.com/sortie/sortie/internal/target"
)

// Kind returns a kind with the name, traits and keys of a real one, whose backend is the fake: a Fleet if the
// kind's machines linger, a Cloud if its store is a bucket, and else the Fake itself.
//
// It borrows a real name so that the targets file and the stored plans need no kind that only tests have.
func (f *Fake) Kind(like backend.Kind) backend.Kind {
	like.Open = func(backend.Config, store.Store, *backend.Host) backend.Backend {
		switch {
		case like.Traits.MachinesLinger:
			return Fleet{Cloud{f}}
		case like.Traits.DiskDiesWithRun:
			return Cloud{f}
		}
		return f
	}
	return like
}

// Open is target.Open, with the fake in place of the target's backend and f.Store in place of its root.
//
// A check of a host's target runs the setup in a real shell, which calls the runner. For that, TestMain must call Main.
func (f *Fake) Open(c backend.Config) (*target.Site, error) {
	return f.OpenFaulty(c, &storetest.Injector{})
}

// OpenFaulty is Open, with the site's calls to its store and its backend going through an injector.
func (f *Fake) OpenFaulty(c backend.Config, in *storetest.Injector) (*target.Site, error) {
	like, err := kinds.Get(c.Kind)
	if err != nil {
		return nil, err
	}
	kind := f.Kind(like)
	openSound := kind.Open
	kind.Open = func(c backend.Config, s store.Store, host *backend.Host) backend.Backend {
		return Faulty(openSound(c, s, host), in)
	}

	env := shell.Current()
	host := &backend.Host{Env: env, JobEnv: env, LoginEnv: func() (shell.Environ, error) { return env, nil }}
	return target.New(kind, c, storetest.Faulty(f.Store, in), host), nil
}
