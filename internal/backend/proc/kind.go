package proc

import (
	"context"
	"os"
	"strconv"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/dir"
)

// Local is the user's own machine.
var Local = backend.Kind{
	Name:    "local",
	Traits:  plan.Traits{IsLocal: true},
	Polling: polling,
	Open:    open,
	Draft:   draft,
	Join:    join,
}

// SSH is a host that has no scheduler.
var SSH = backend.Kind{
	Name:     "ssh",
	Traits:   plan.Traits{LoginShell: true},
	Polling:  polling,
	Complete: requireHost,
	Open:     open,
	Draft:    draft,
	Join:     join,
}

var polling = backoff.Backoff{Min: 50 * time.Millisecond, Max: time.Second}

func requireHost(c *backend.Config) error {
	if c.Host == "" {
		return problem.Errorf(problem.BadValue, "an ssh target needs a host").
			WithFix("set its host, as ssh knows it")
	}
	return nil
}

func open(_ backend.Config, s store.Store, host *backend.Host) backend.Backend {
	return Backend{Store: s.(dir.Store), Host: host}
}

func draft(c backend.Config, p *plan.Plan) backend.Request {
	return request(c.Root, run.Key{Run: p.ID})
}

func join(context.Context, backend.StartInfo) (backend.Position, error) {
	allocation := backend.OneHost{Native: strconv.Itoa(os.Getpid())}
	return backend.Position{Allocation: allocation, Env: shell.Current()}, nil
}
