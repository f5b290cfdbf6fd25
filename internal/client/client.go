// Package client does what the commands ask for: it checks, submits, watches and collects runs.
package client

import (
	"context"
	"encoding/json"
	"io"
	"runtime"
	"sync"
	"time"

	"github.com/sortie/sortie/internal/backend"
	kinds "github.com/sortie/sortie/internal/backend/all"
	"github.com/sortie/sortie/internal/client/config"
	"github.com/sortie/sortie/internal/client/index"
	"github.com/sortie/sortie/internal/client/runnerbuild"
	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/target"
	"github.com/sortie/sortie/internal/target/ssh"
)

// A Reporter tells the user how things are going. It must be safe for concurrent use.
type Reporter interface {
	Say(format string, args ...any)
	Warn(p problem.Problem)
	// Log returns where the output of a tool that runs here goes.
	Log() io.Writer
	// Progress begins a transfer of total bytes.
	Progress(label string, total int64) Progress
}

// Progress counts the bytes of a transfer, by Add or by being written to.
type Progress interface {
	io.WriteCloser
	Add(bytes int64)
}

// A Client works on the runs of one sortie home.
type Client struct {
	Home  config.Home
	Index index.Index
	// Targets reads the targets file when it is first needed.
	Targets func() (config.Targets, error)

	report       Reporter
	indexWarning sync.Once
	mu           sync.Mutex
	open         map[string]target.Target
}

// New returns a client. Close ends the connections that it makes.
func New(h config.Home, report Reporter) *Client {
	return &Client{
		Home: h, Index: index.Index(h.IndexDir()), report: report, open: map[string]target.Target{},
		Targets: sync.OnceValues(func() (config.Targets, error) { return config.Load(h) }),
	}
}

// Close ends the client's connections.
func (c *Client) Close() {
	for _, t := range c.open {
		_ = t.Close() // every call has had its answer
	}
}

// place identifies where a target keeps its runs, whatever it is called.
func place(config backend.Config) string {
	key, _ := json.Marshal([]any{config.Kind, config.Host, config.SSHArgs, config.Root, config.Cache})
	if config.Traits.DiskDiesWithRun {
		key, _ = json.Marshal([]any{config.Kind, config.Root, config.Options})
	}
	return string(key)
}

// reach returns a target, which connects when it is first used.
func (c *Client) reach(config backend.Config) (target.Target, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if t, ok := c.open[place(config)]; ok {
		return t, nil
	}
	var t target.Target
	switch {
	case config.Host != "":
		t = ssh.NewClient(config.Host, c.ssh(config).Dial)
	case runtime.GOOS == "windows" && !config.Traits.MachinePerNode:
		return nil, problem.Errorf(problem.BadTarget, "jobs cannot run on Windows itself").WithFix("use sortie inside WSL, or pick another target with --on")
	default:
		site, err := target.Open(config)
		if err != nil {
			return nil, err
		}
		t = site
	}
	c.open[place(config)] = t
	return t, nil
}

func (c *Client) ssh(config backend.Config) ssh.SSH {
	return ssh.SSH{Config: config, Runner: c.runner(), Scope: c.Home.State}
}

func (c *Client) runner() runnerbuild.Builder {
	return runnerbuild.Builder{CacheDir: c.Home.Cache, Announce: func(arch string) {
		c.report.Say("compiling sortie's runner for linux/%s, once; this can take a few minutes", arch)
	}}
}

// whereIs returns how to reach a run: as its target is now set up, as long as
// that still leads to the same folder, or else as it was at the submit.
func (c *Client) whereIs(e index.Entry) backend.Config {
	all, _ := c.Targets() // a fault in the file must not hide the runs
	now, err := all.Get(e.Where.Name)
	if err != nil || !kinds.IsSamePlace(now, e.Where) {
		return e.Where
	}
	return now
}

// remember updates the index, which is never worth failing a run for.
func (c *Client) remember(e index.Entry) {
	if err := c.Index.Put(e); err != nil {
		c.indexWarning.Do(func() {
			c.report.Warn(problem.Warnf(problem.Index, "cannot update the local list of runs: %v", err).WithFix("once that is mended, `sortie ls --refresh` finds them again"))
		})
	}
}

// isTransient reports whether err is a connection's, which a new one may cure.
func isTransient(err error) bool {
	return problem.Has(err, problem.ConnectionLost) || problem.Has(err, problem.HostUnreachable) || problem.Has(err, problem.CloudUnavailable)
}

func reconnecting() backoff.Backoff {
	return backoff.Backoff{Min: 500 * time.Millisecond, Max: 30 * time.Second}
}

// persist repeats a call for a while if its connection breaks. A host that
// cannot be reached in the first place is reported at once.
func (c *Client) persist(ctx context.Context, call func() error) error {
	err := call()
	if !problem.Has(err, problem.ConnectionLost) {
		return err
	}
	c.report.Say("lost the connection; trying again")
	for pause, tries := reconnecting(), 0; tries < 5 && isTransient(err); tries++ {
		if err := pause.Wait(ctx); err != nil {
			return err
		}
		err = call()
	}
	return err
}

// fetch is persist for a call with a result.
func fetch[T any](ctx context.Context, c *Client, call func() (T, error)) (result T, err error) {
	err = c.persist(ctx, func() error {
		result, err = call()
		return err
	})
	return result, err
}
