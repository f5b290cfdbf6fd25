package client

import (
	"context"
	"encoding/json"
	"runtime"
	"time"

	"github.com/sortie/sortie/internal/backend"
	kinds "github.com/sortie/sortie/internal/backend/all"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/target"
	"github.com/sortie/sortie/internal/target/ssh"
)

// A Target is a handle for one target. It connects only when it is used.
type Target struct {
	Config backend.Config
	client *Client
}

// Target returns the handle for a target with these settings.
func (c *Client) Target(settings backend.Config) Target {
	return Target{Config: settings, client: c}
}

// FindTarget returns a target of the targets file by its name, or the default one for "".
func (c *Client) FindTarget(name string) (Target, error) {
	all, err := c.Targets()
	if err != nil {
		return Target{}, err
	}
	settings, err := all.Get(name)
	if err != nil {
		return Target{}, err
	}
	return c.Target(settings), nil
}

// placeKey identifies where the target keeps its runs, whatever it is called.
func (t Target) placeKey() string {
	c := t.Config
	parts := []any{c.Kind, c.Host, c.SSHArgs, c.Root, c.Cache}
	if c.Traits.PlatformStartsNodes {
		parts = []any{c.Kind, c.Root, c.Options}
	}
	key, _ := json.Marshal(parts) // They are plain data.
	return string(key)
}

// connect returns the connection that all handles for this place share. It makes no call until it is used.
func (t Target) connect() (target.Target, error) {
	c := t.client
	key := t.placeKey()
	c.mu.Lock()
	defer c.mu.Unlock()
	if connection, isOpen := c.connections[key]; isOpen {
		return connection, nil
	}

	connection, err := c.Open(t.Config)
	if err != nil {
		return nil, err
	}
	c.connections[key] = connection
	return connection, nil
}

// open makes a new connection: over ssh if the target has a host, and otherwise in this process.
func (t Target) open() (target.Target, error) {
	if t.Config.Host != "" {
		return ssh.NewClient(t.Config.Host, t.login().Dial), nil
	}
	if !t.IsUsableHere() {
		return nil, problem.Errorf(problem.BadTarget, "jobs cannot run on Windows itself").
			WithFix("use sortie inside WSL, or pick another target with --on")
	}
	site, err := t.openSite()
	if err != nil {
		return nil, err
	}
	return site, nil
}

func (t Target) openSite() (*target.Site, error) {
	if !t.Config.Traits.HasRemoteFolder() {
		return target.Open(t.Config)
	}
	say := func(news string) { t.client.reporter.Say("%s", news) }
	return ssh.OpenOnPlatform(t.Config, t.client.runnerBuilder(), say)
}

// IsUsableHere reports whether this machine can use the target. Windows cannot run jobs itself.
func (t Target) IsUsableHere() bool {
	return runtime.GOOS != "windows" || t.Config.Host != "" || t.Config.Traits.PlatformStartsNodes
}

func (t Target) login() ssh.Dialer {
	return ssh.Dialer{
		Config:        t.Config,
		Runner:        t.client.runnerBuilder(),
		Scope:         t.client.Home.State,
		HasNoTerminal: t.client.HasNoTerminal,
	}
}

// Hold keeps one connection to the target for other commands to share, until it breaks or ctx ends.
func (t Target) Hold(ctx context.Context, ready func()) error {
	if t.Config.Host == "" {
		return problem.Errorf(problem.BadTarget, "%s is not reached by ssh, so there is no login to share", t.Config.Name).
			WithFix("use it as it is")
	}
	return t.login().Hold(ctx, ready)
}

// GC frees the space on the target that no run needs.
func (t Target) GC(ctx context.Context, olderThan time.Duration) (target.Freed, error) {
	connection, err := t.connect()
	if err != nil {
		return target.Freed{}, err
	}
	return retryFor(ctx, t.client.reporter, func() (target.Freed, error) { return connection.GC(ctx, olderThan) })
}

// allRuns stands for every run where the id of one may be given.
const allRuns = ""

// warnOfStrays reports the machines that have outlived one run, or allRuns.
func (t Target) warnOfStrays(ctx context.Context, id string) {
	if !t.Config.Traits.MachinesLinger {
		return
	}
	reporter := t.client.reporter
	connection, err := t.connect()
	if site, isSite := connection.(*target.Site); isSite {
		var strays problem.List
		strays, err = site.Strays(ctx, id)
		warnAll(reporter, strays)
	}
	warnAllWith(reporter, err, "; machines that outlive their runs are not shown")
}

// kindOf returns a target's kind, which the targets file has checked.
func kindOf(t plan.Target) backend.Kind {
	kind, _ := kinds.Get(t.Kind)
	return kind
}
