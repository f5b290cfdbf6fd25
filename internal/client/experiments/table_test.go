//go:build unix

package experiments

import (
	"context"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/backend/backendtest"
	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/client/clienttest"
	"github.com/sortie/sortie/internal/client/config"
	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/target"
	"github.com/sortie/sortie/test/testenv"
)

func TestMain(m *testing.M) { backendtest.Main(m) }

// await runs a new table until all of it passes a test, and returns it as it then is.
func await(t *testing.T, c *client.Client, isDone func(Changes) bool) (*Table, Changes) {
	t.Helper()
	table := NewTable(c)
	ctx, stop := context.WithCancel(t.Context())
	var changes Changes
	go func() {
		defer stop()
		backoff.Until(ctx, time.Minute, func() bool {
			changes = table.Since(0)
			return isDone(changes)
		})
	}()
	table.Run(ctx)
	if !isDone(changes) {
		t.Fatalf("gave up waiting: %+v", changes)
	}
	return table, changes
}

func unreachable(u *clienttest.User) *client.Client {
	c := u.NewClient(u.Reporter)
	c.Open = func(backend.Config) (target.Target, error) {
		return nil, problem.Errorf(problem.HostUnreachable, "cannot reach it")
	}
	return c
}

func TestFinishedRunIsReadFromItsTargetOnce(t *testing.T) {
	const token = "hf_abcdefghijklmnopqrstuvwxyz01234567"
	u := clienttest.NewUser(t, nil)
	fake := u.Fake(config.LocalName)
	id := u.Submit("run: 'true --lr=1 --hub=" + token + "'").ID()
	fake.Start(t, id)
	fake.Print(t, id, "Traceback (most recent call last):\nKeyError: 'lr'\n")
	fake.Finish(t, id, 1)

	first, _ := await(t, u.Client, func(c Changes) bool { return c.Rows[0].Cause != "" })
	cached := NewTable(unreachable(u)).Since(0)

	row := cached.Rows[0]
	clienttest.Equal(t, "the row", []any{row.State, row.Cause, row.Parameters["--lr"], cached.Unread}, []any{run.Failed, "user-exception", "1", 0})
	clienttest.Equal(t, "whether the cache has the token", strings.Contains(u.Read(first.cachePath()), token), false)

	testenv.Must(t, os.WriteFile(first.cachePath(), []byte(`[{"id": "`), 0o600))
	await(t, u.Client, func(c Changes) bool { return c.Rows[0].Cause != "" })
}

func TestRemovedRunLeavesTheCache(t *testing.T) {
	u := clienttest.NewUser(t, nil)
	fake := u.Fake(config.LocalName)
	id := u.Submit("run: 'true --lr=1'").ID()
	fake.Start(t, id)
	fake.Finish(t, id, 0)
	table, _ := await(t, u.Client, func(c Changes) bool { return c.Rows[0].State.Final() && c.Unread == 0 })
	clienttest.Equal(t, "the cached rows", len(table.loadCache()), 1)

	testenv.Must(t, u.Client.Index.Remove(id))
	await(t, u.Client, func(c Changes) bool { return len(c.Rows) == 0 })

	clienttest.Equal(t, "the cached rows after it", len(table.loadCache()), 0)
}

func TestOnlyChangesAreSent(t *testing.T) {
	u := clienttest.NewUser(t, nil)
	u.Fake(config.LocalName)
	old := u.Submit("run: 'true'").ID()
	u.Submit("run: 'true'")
	table := NewTable(u.Client)
	version := table.Since(0).Version

	added := u.Submit("run: 'true'").ID()
	testenv.Must(t, u.Client.Index.Remove(old))
	changes := table.Since(version)

	clienttest.Equal(t, "the changes", []any{len(changes.Rows), changes.Rows[0].ID, changes.Removed}, []any{1, added, []string{old}})
	clienttest.Equal(t, "the rows after those", table.Since(changes.Version).Rows, []Row{})
}

func TestTargetThatIsDownIsLeftAloneForAWhile(t *testing.T) {
	u := clienttest.NewUser(t, nil)
	u.Fake(config.LocalName)
	u.Submit("run: 'true'")

	table, changes := await(t, unreachable(u), func(c Changes) bool { return len(c.Warnings) > 0 })

	clienttest.Equal(t, "the warning", changes.Warnings[0].Message, "the runs on local are shown as they were last seen: cannot reach it")
	clienttest.Equal(t, "the state", changes.Rows[0].State, run.Queued)
	clienttest.Equal(t, "whether it waits", table.targets[config.LocalName].downUntil.IsZero(), false)
}
