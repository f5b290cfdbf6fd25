//go:build unix

package node

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/runner/link"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/internal/store/workspace"
	"github.com/sortie/sortie/test/testenv"
)

// A testNode is a node in this process, whose leader is the test.
type testNode struct {
	*node
	t      *testing.T
	leader *link.Conn
	ended  chan error
}

// startNode takes a node whose only process runs a script as far as that process. Its store is a folder.
func startNode(t *testing.T, script string, restarts int) testNode {
	t.Setenv("TMPDIR", t.TempDir())
	p := planOf(plan.Role{Restarts: restarts})
	p.Roles[0].Command = plan.Command{Words: []text.Raw{"sh", "-c", text.Raw(script)}}
	p.Target.Traits.PlatformStartsNodes = true // Such a node opens no port for `sortie shell`.
	shared := dir.Store(testenv.Dir(t, nil))
	work := filepath.Join(shared.Path(testFolder.Root()), workspace.WorkingFolder(p, 0))
	testenv.Must(t, os.MkdirAll(work, 0o700))

	near, far := net.Pipe()
	n := testNode{
		node:   newNode(Config{Store: shared, Plan: p, Attempt: 1}),
		t:      t,
		leader: link.NewConn(far, time.Hour),
		ended:  make(chan error, 1),
	}
	n.conn = link.NewConn(near, time.Hour)
	t.Cleanup(func() { _ = n.conn.Close() })
	go func() { n.ended <- n.serve(context.Background(), "host") }()

	n.leader.Send(link.Message{Kind: link.Roster, Members: []link.Member{{IP: "127.0.0.1"}}})
	n.await(link.Ready, "")
	n.leader.Send(link.Message{Kind: link.Boot})
	n.await(link.Booted, "")
	n.leader.Send(link.Message{Kind: link.Start})
	return n
}

// await skips to the node's next message of a kind, with an event of a kind.
func (n testNode) await(kind link.Kind, event run.EventKind) link.Message {
	n.t.Helper()
	for {
		m, err := n.leader.Receive()
		testenv.Must(n.t, err)
		if m.Kind == link.Failed {
			n.t.Fatal(m.Outcome.Message)
		}
		if m.Kind == kind && m.Event.Kind == event {
			return m
		}
	}
}

// hangUp ends the link, waits for the node, and returns its log.
func (n testNode) hangUp() string {
	testenv.Must(n.t, n.leader.Close())
	testenv.Must(n.t, <-n.ended)
	log, err := store.Read(n.t.Context(), n.Store, testFolder.Log(1, n.firstProcess()))
	testenv.Must(n.t, err)
	return string(log)
}

func TestAProcessIsRestartedOnlyAsOftenAsItsRoleAllows(t *testing.T) {
	t.Setenv(link.KeyVariable, "hidden")
	n := startNode(t, `echo "$SORTIE_ROLE [$SORTIE_LINK_KEY]"; exit 5`, 1)
	n.await(link.Happened, run.Restarted)
	exited := n.await(link.Happened, run.Exited).Event
	testenv.Equal(t, "the outcome", exited.Outcome.Message, "exited with 5 after 1 restart")

	n.leader.Send(link.Message{Kind: link.Stop})
	testenv.Equal(t, "what could not be stored", n.await(link.Done, "").Text, "")
	testenv.Equal(t, "the log", n.hangUp(), "role0 []\nrole0 []\n")
}

func TestAJobsWordThatItIsFinishedComesBeforeItsExit(t *testing.T) {
	n := startNode(t, `echo done; touch "$SORTIE_FINISHED"`, 0)
	n.await(link.Finished, "")
	n.await(link.Happened, run.Exited)

	n.hangUp() // A node that loses its leader stops itself.
	_, err := os.Stat(n.folders.private)
	testenv.Equal(t, "whether its private folder is gone", errors.Is(err, fs.ErrNotExist), true)
}
