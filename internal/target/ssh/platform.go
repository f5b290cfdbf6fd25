package ssh

import (
	"bufio"
	"context"
	"errors"
	"net"
	"strings"

	"github.com/sortie/sortie/internal/backend"
	kinds "github.com/sortie/sortie/internal/backend/all"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/target"
)

// All that this package needs of ssh is a shell on a pair of pipes, and a platform can provide one too.

// OpenOnPlatform returns the site of a target whose store is a folder that only its platform's machines see.
// It makes no call yet. say tells the user of a step that takes a while.
func OpenOnPlatform(c backend.Config, runner Runner, say func(string)) (site *target.Site, err error) {
	// The runner there has no backend of the target's kind, so it takes the folder for a local target's.
	beside := Dialer{Runner: runner}
	beside.Config.Kind = kinds.Local.Name
	beside.Config.Host = c.Name
	beside.Config.Root = c.Root

	remote := newPlatformClient(c.Name, func(ctx context.Context) (backend.Shell, error) {
		shell, err := site.OpenShell(ctx, say)
		if err != nil {
			return shell, err
		}
		shell.Conn, err = beside.startRunnerIn(ctx, shell.Conn)
		return shell, err
	})
	site, err = target.OpenRemote(c, remote)
	return site, err
}

// newPlatformClient returns a client of the runners that start gives, each of which waits for its greeting.
func newPlatformClient(name string, start func(context.Context) (backend.Shell, error)) *Client {
	dialShell := func(ctx context.Context) (net.Conn, error) {
		runner, err := start(ctx)
		if err != nil {
			return nil, err
		}
		_ = greeting{role: rolePlain}.write(runner) // If it has failed, the first read says so.
		return batchingUpdates(runner), nil
	}
	dialEither := func(ctx context.Context) (net.Conn, error) {
		runner, err := start(ctx)
		if err != nil {
			return nil, err
		}
		conn, err := dialPort(ctx, runner)
		if err != nil { // A user may lack the right to forward ports, and a sandboxed pod the means.
			return dialShell(ctx)
		}
		return batchingUpdates(conn), nil
	}

	c := NewClient(name, dialShell)
	c.bulk = NewClient(name, dialEither)
	return c
}

// startRunnerIn delivers the runner through a shell if it is not there, and starts it.
func (d Dialer) startRunnerIn(ctx context.Context, shell net.Conn) (net.Conn, error) {
	closeShell := func() { _ = shell.Close() } // Whatever was under way is repeated on the next connection.
	stopWatching := context.AfterFunc(ctx, closeShell)
	defer stopWatching()

	output := bufio.NewReaderSize(shell, 64<<10)
	noise, err := d.runBootstrap(ctx, shell, output)
	if err == nil {
		return pipeConn{Reader: output, Writer: shell, close: closeShell}, nil
	}

	closeShell()
	_, isExplained := errors.AsType[problem.Problem](err)
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case isExplained:
		return nil, err
	case errors.Is(err, errNoFolder):
		return nil, problem.Errorf(problem.PermissionDenied, "cannot install sortie's runner on %s", d.Config.Host).
			WithFix("the target's image needs uname, mkdir, head, cat, wc, chmod and mv, and %s needs room", d.Config.Root)
	}
	said := strings.Join(append(text.LastLines(noise, 3), err.Error()), "; ")
	return nil, problem.Errorf(problem.ConnectionLost, "lost the connection to %s (%s)", d.Config.Host, said).
		WithFix("try again; runs that were submitted are not affected")
}

// CheckFolder implements target.Remote.
func (c *Client) CheckFolder(ctx context.Context, p *plan.Plan) (target.Report, error) {
	return callJSON[target.Report](ctx, c, "/folder/check", p)
}

// CopyFiles implements target.Remote.
func (c *Client) CopyFiles(ctx context.Context, what target.Inheritance) error {
	_, err := callJSON[any](ctx, c, "/folder/copy", what)
	return err
}

var serveCopyFiles = method(func(site *target.Site, ctx context.Context, what target.Inheritance) (any, error) {
	return nil, site.CopyFiles(ctx, what)
})

// ListAll implements target.Remote.
func (c *Client) ListAll(ctx context.Context, folder string) ([]store.Entry, error) {
	return callJSON[[]store.Entry](ctx, c, "/folder/list", folder)
}
