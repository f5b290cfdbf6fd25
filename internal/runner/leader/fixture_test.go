package leader

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/runner/link"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/mem"
	"github.com/sortie/sortie/test/testenv"
)

// The platforms that a leader runs on, as far as it can tell them apart.
var (
	host    = plan.Traits{}
	cluster = plan.Traits{MayEvict: true, Requeues: true, TimeStep: time.Minute}
	cloud   = plan.Traits{MayEvict: true, PlatformStartsNodes: true, MachinePerNode: true, DiskDiesWithRun: true}
)

func role(name string, nodes, procs int) plan.Role {
	return plan.Role{Name: name, Nodes: nodes, ProcsPerNode: procs, Command: plan.Command{Script: "train"}}
}

func primary(r plan.Role) plan.Role {
	r.Primary = true
	return r
}

// A testRun is a run whose nodes are scripts.
type testRun struct {
	t          *testing.T
	plan       *plan.Plan
	folder     run.Folder
	store      store.Store
	allocation *fakeAllocation
	// evict sends the current leader TERM.
	evict context.CancelFunc
	// interrupted is set once a leader has ended its nodes' processes without waiting for them.
	interrupted bool
}

// newRun returns a run in a bucket, for a test under synctest.
func newRun(t *testing.T, traits plan.Traits, roles ...plan.Role) *testRun {
	t.Cleanup(func() { time.Sleep(time.Minute) }) // A journal's goroutine ends after its last pause.
	return newRunIn(t, &mem.Store{}, traits, roles...)
}

func newRunIn(t *testing.T, s store.Store, traits plan.Traits, roles ...plan.Role) *testRun {
	if roles == nil {
		roles = []plan.Role{role("main", 1, 1)}
	}
	return &testRun{
		t:          t,
		plan:       &plan.Plan{ID: "run", Roles: roles, Target: plan.Target{Traits: traits}, Limits: plan.DefaultLimits},
		folder:     "run",
		store:      s,
		allocation: &fakeAllocation{OneHost: backend.OneHost{Native: "1"}, requeueErr: errors.ErrUnsupported},
	}
}

// lead is one start of the run's job. It returns the job's exit code.
func (r *testRun) lead(script func(*fakeNode)) int {
	r.t.Helper()
	code, err := r.leadThrough(r.store, script)
	testenv.Must(r.t, err)
	return code
}

// leadThrough is lead for a leader that reaches the store through s.
func (r *testRun) leadThrough(s store.Store, script func(*fakeNode)) (int, error) {
	testenv.Must(r.t, store.PutJSON(r.t.Context(), r.store, r.folder.Plan(), r.plan))
	evicted, evict := context.WithCancel(r.t.Context())
	defer evict()
	r.evict = evict

	l := newLeader(evicted, Config{Store: s, Plan: r.plan, Allocation: r.allocation, EvictionGrace: 25 * time.Second})
	l.newLauncher = func(Config, resources) launcher { return &fakeLauncher{run: r, script: script} }
	return l.lead()
}

// put may be called from any goroutine.
func (r *testRun) put(key, value string) {
	if err := r.store.Put(r.t.Context(), key, store.Bytes([]byte(value))); err != nil {
		r.t.Error(err)
	}
}

func (r *testRun) has(key string) bool {
	found, err := store.Exists(r.t.Context(), r.store, key)
	if err != nil {
		r.t.Error(err)
	}
	return found
}

func (r *testRun) record() *run.Record {
	r.t.Helper()
	record, err := run.Read(r.t.Context(), r.store, r.plan.ID)
	testenv.Must(r.t, err)
	return record
}

// events returns those of a kind, from all attempts.
func (r *testRun) events(kind run.EventKind) []run.Event {
	all := slices.Concat(r.record().Attempts...)
	return slices.DeleteFunc(all, func(e run.Event) bool { return e.Kind != kind })
}

func (r *testRun) count(kind run.EventKind) int { return len(r.events(kind)) }

func (r *testRun) wantResult(reason run.Reason, code int, message string) {
	r.t.Helper()
	got := r.record().Result
	if got == nil {
		r.t.Fatal("the run has no result")
	}
	if got.Reason != reason || got.ExitCode != code || got.Message != message {
		r.t.Errorf("got  %s %d %q\nwant %s %d %q", got.Reason, got.ExitCode, got.Message, reason, code, message)
	}
}

func (r *testRun) wantNoResult() {
	r.t.Helper()
	if got := r.record().Result; got != nil {
		r.t.Errorf("the run has ended with %+v", got.Outcome)
	}
}

// wantNotes checks how each of the run's notes begins.
func (r *testRun) wantNotes(prefixes ...string) {
	r.t.Helper()
	var notes []string
	for _, e := range r.events(run.Noted) {
		notes = append(notes, e.Text)
	}
	if !slices.EqualFunc(notes, prefixes, strings.HasPrefix) {
		r.t.Errorf("got the notes %q, want %q", notes, prefixes)
	}
}

type fakeAllocation struct {
	backend.OneHost
	end        time.Time
	endErr     error
	verdict    run.Reason
	requeueErr error
	// requeues counts the calls of Requeue.
	requeues int
}

func (a *fakeAllocation) End(context.Context) (time.Time, error) { return a.end, a.endErr }

func (a *fakeAllocation) Verdict(context.Context) run.Reason { return a.verdict }

func (a *fakeAllocation) Requeue(context.Context) error {
	a.requeues++
	return a.requeueErr
}

// A fakeLauncher runs a script for each node, in a goroutine.
type fakeLauncher struct {
	run    *testRun
	script func(*fakeNode)
	serve  func(*link.Conn)
	exited func(process.Exit)
	nodes  sync.WaitGroup
}

func (l *fakeLauncher) listen(_ link.Key, serve func(*link.Conn)) ([]string, error) {
	l.serve = serve
	return []string{"leader:1"}, nil
}

func (l *fakeLauncher) start(_ link.Key, args []string, exited func(process.Exit)) error {
	l.exited = exited
	attempt, err := strconv.Atoi(args[slices.Index(args, "--attempt")+1])
	if err != nil {
		return err
	}
	for _, planned := range l.run.plan.Nodes() {
		n := &fakeNode{Node: planned, launcher: l, attempt: attempt, host: fmt.Sprint("h", planned.Number)}
		l.nodes.Go(func() {
			l.script(n)
			n.finish()
		})
	}
	return nil
}

func (l *fakeLauncher) wait() { l.nodes.Wait() }

func (l *fakeLauncher) interrupt() {
	l.run.interrupted = true
	l.nodes.Wait()
}

// A pipe is a connection in memory that has addresses, and can be cut without either end being told.
type pipe struct {
	net.Conn
	local, remote string
	cut           atomic.Bool
}

func (p *pipe) LocalAddr() net.Addr  { return &net.TCPAddr{IP: net.ParseIP(p.local)} }
func (p *pipe) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.ParseIP(p.remote)} }

func (p *pipe) Write(data []byte) (int, error) {
	if p.cut.Load() {
		return len(data), nil
	}
	return p.Conn.Write(data)
}

// A fakeNode is a node's end of a link. Once its script has returned, it waits to be stopped, and says Done.
type fakeNode struct {
	plan.Node
	launcher *fakeLauncher
	attempt  int
	host     string

	pipe   *pipe
	conn   *link.Conn
	orders chan link.Message
	// stop is the order to stop, once that has come. It is empty if the link has ended.
	stop *link.Message
	done link.Message
}

// dial connects node 0 over loopback, and any other from 10.0.0.<number> to 10.0.0.100.
func (n *fakeNode) dial() {
	near, far := net.Pipe()
	leaders := &pipe{Conn: far, local: "127.0.0.1", remote: "127.0.0.1"}
	if n.Number > 0 {
		leaders.local = "10.0.0.100"
		leaders.remote = fmt.Sprint("10.0.0.", n.Number)
	}
	silence := n.launcher.run.plan.Limits.Silence
	go func() {
		conn := link.NewConn(leaders, silence)
		defer conn.Close()
		n.launcher.serve(conn)
	}()

	n.pipe = &pipe{Conn: near}
	n.conn = link.NewConn(n.pipe, silence)
	n.orders = make(chan link.Message, 100)
	go func() {
		defer close(n.orders)
		for {
			m, err := n.conn.Receive()
			if err != nil {
				return
			}
			n.orders <- m
		}
	}()
}

func (n *fakeNode) send(m link.Message) { n.conn.Send(m) }

// await skips to the next order of a kind. Once the node has been told to stop, it returns that order.
func (n *fakeNode) await(kind link.Kind) link.Message {
	for n.stop == nil {
		m, ok := <-n.orders
		if !ok || m.Kind == link.Stop {
			n.stop = &m
		} else if m.Kind == kind {
			return m
		}
	}
	return *n.stop
}

// arrive returns the roster.
func (n *fakeNode) arrive() link.Message {
	n.dial()
	n.send(link.Message{Kind: link.Hello, Node: n.Number, Member: link.Member{Host: n.host}})
	return n.await(link.Roster)
}

// reply sends a message, unless the node is stopping, and waits for the order that follows it.
func (n *fakeNode) reply(kind, next link.Kind) {
	if n.stop == nil {
		n.send(link.Message{Kind: kind})
		n.await(next)
	}
}

func (n *fakeNode) boot() {
	n.reply(link.Ready, link.Boot)
	n.reply(link.Booted, link.Start)
}

// start takes the node as far as its running processes, and reports whether it got there.
func (n *fakeNode) start() bool {
	n.arrive()
	n.boot()
	return n.stop == nil
}

func (n *fakeNode) report(e run.Event) { n.send(link.Message{Kind: link.Happened, Event: e}) }

// exit reports the end of the node's local-th process.
func (n *fakeNode) exit(local, code int) {
	id := &plan.Process{Role: n.Role.Name, Index: n.FirstIndex() + local}
	outcome := &run.Outcome{Reason: run.ReasonExited, ExitCode: code, Message: fmt.Sprint("exited with ", code), Cause: id}
	n.report(run.Event{Kind: run.Exited, Process: id, Code: code, Outcome: outcome})
}

func (n *fakeNode) answerWarning(signalled int) {
	n.await(link.Warn)
	n.send(link.Message{Kind: link.Warned, Count: signalled})
}

// die ends the link as a killed runner does.
func (n *fakeNode) die() { _ = n.conn.Close() }

func (n *fakeNode) finish() {
	if n.conn == nil {
		return
	}
	defer n.conn.Close()
	n.await(link.Stop)
	n.done.Kind = link.Done
	n.send(n.done)
	for range n.orders { // They end when the leader hangs up.
		continue
	}
}

// succeed is the script of a node whose only process exits with 0.
func succeed(n *fakeNode) {
	if n.start() {
		n.exit(0, 0)
	}
}

// neverRuns is the script of a job that must start no node.
func neverRuns(n *fakeNode) { n.launcher.run.t.Errorf("attempt %d has started a node", n.attempt) }

// inBubble runs a subtest under synctest.
func inBubble(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}
