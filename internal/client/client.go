// Package client does what the commands ask for: it checks, submits, watches and collects runs.
//
// A Client knows what concerns all runs. It gives out a Run for one run, and a Target for one target.
//
// A job passes through three types, and each has its own copy of the plan. A jobfile.Job is what was
// loaded. Client.Check makes a Checked of it. Checked.Submit stages that, and queues what it has staged.
package client

import (
	"io"
	"strings"
	"sync"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/client/config"
	"github.com/sortie/sortie/internal/client/index"
	"github.com/sortie/sortie/internal/client/runnerbuild"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/target"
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
	// Open opens a target, once for each place. A test may replace it before the client is first used.
	Open func(backend.Config) (target.Target, error)
	// HasNoTerminal keeps a login from asking questions on a terminal that the user is not looking at.
	HasNoTerminal bool

	reporter     Reporter
	indexWarning sync.Once

	mu sync.Mutex
	// connections holds the targets that have been opened, by their placeKey.
	connections map[string]target.Target
}

// New returns a client. Close ends the connections that it makes.
func New(home config.Home, reporter Reporter) *Client {
	c := &Client{
		Home:        home,
		Index:       index.Index(home.IndexDir()),
		Targets:     sync.OnceValues(func() (config.Targets, error) { return config.Load(home) }),
		reporter:    reporter,
		connections: map[string]target.Target{},
	}
	c.Open = func(settings backend.Config) (target.Target, error) { return c.Target(settings).open() }
	return c
}

// Close ends the client's connections.
func (c *Client) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, connection := range c.connections {
		_ = connection.Close() // Every call has had its answer.
	}
}

// runnerBuilder returns what provides the runner for other machines.
func (c *Client) runnerBuilder() runnerbuild.Builder {
	announce := func(arch string) {
		c.reporter.Say("compiling sortie's runner for linux/%s, once; this can take a few minutes", arch)
	}
	var lastSaid time.Time
	progress := func(begun, total int) {
		if time.Since(lastSaid) >= 5*time.Second {
			lastSaid = time.Now()
			c.reporter.Say("compiling package %d of %d", begun, total)
		}
	}
	return runnerbuild.Builder{CacheDir: c.Home.Cache, Announce: announce, Progress: progress}
}

// remember updates the index, which is never worth failing a run for.
func (c *Client) remember(entry index.Entry) {
	err := c.Index.Put(entry)
	if err == nil {
		return
	}
	c.indexWarning.Do(func() {
		c.reporter.Warn(problem.Warnf(problem.Index, "cannot update the local list of runs: %w", err).
			WithFix("once that is mended, `sortie ls --refresh` finds them again"))
	})
}

// warnAll reports the problems in err as warnings.
func warnAll(reporter Reporter, err error) { warnAllWith(reporter, err, "") }

// warnAllWith is warnAll, and adds to each problem of a connection what follows from it.
func warnAllWith(reporter Reporter, err error, consequence string) {
	for _, p := range problem.From(err) {
		if isTransient(p) {
			p.Message = strings.TrimRight(p.Message, ".") + consequence
		}
		reporter.Warn(p.AsWarning())
	}
}
