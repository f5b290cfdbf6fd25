package leader

import (
	"net"
	"slices"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/runner/link"
)

// An attendee is a node as the leader sees it.
type attendee struct {
	plan.Node
	conn   *link.Conn
	member link.Member
	// reached is the last of Hello, Ready, Boot and Booted that it has got to.
	reached link.Kind
	gone    bool
	// admitted is set once it has been sent the roster, and may set up.
	admitted bool
}

// relay passes one connection's messages to the meeting.
func (m *meeting) relay(conn *link.Conn) {
	hello, err := conn.Receive()
	if err != nil || hello.Node < 0 || hello.Node >= len(m.nodes) {
		return
	}
	a := &m.nodes[hello.Node]
	if hello.Kind == link.Failed { // from outside the node's container, which has not started or is being stopped
		m.post(func() {
			if a.conn == nil || hello.Outcome.Reason == run.ReasonNodeLost {
				m.settle(hello.Outcome)
			}
		})
		return
	}
	for on := m.post(func() { m.arrive(a, conn, hello.Member) }); on; {
		message, err := conn.Receive()
		if err != nil {
			m.post(func() { m.lose(a, err) })
			return
		}
		on = m.post(func() { m.hear(a, message) }) && message.Kind != link.Done
	}
}

func (m *meeting) arrive(a *attendee, conn *link.Conn, member link.Member) {
	a.conn, a.member, a.reached = conn, member, link.Hello
	m.events.add(run.Event{Kind: run.Arrived, Node: a.Number, Text: member.Host})
	if m.outcome != nil {
		conn.Send(m.stop)
	} else if m.allReached(link.Hello) {
		if !m.begun {
			m.events.add(run.Event{Kind: run.Started})
			m.setTimers()
		}
		m.beginSaves(m.admit)
	}
}

// admit lets nodes set up. In a folder that they share, a setup that downloads or builds
// would race with itself, so the first node with each setup goes alone, and then the others.
func (m *meeting) admit() {
	if m.outcome != nil {
		return
	}
	var roster link.Message
	send := func(a *attendee) {
		if a.admitted {
			return
		}
		if roster.Members == nil {
			roster = link.Message{Kind: link.Roster, Members: m.roster(), Text: m.saves.base}
		}
		a.admitted = true
		a.conn.Send(roster)
	}
	for i := range m.nodes {
		a := &m.nodes[i]
		hasSetup := len(a.Role.Setup.Steps) > 0 || a.Number == 0 && len(m.Plan.Target.Setup.Steps) > 0
		if m.Plan.SharesFolder() && a.Rank == 0 && hasSetup && a.reached < link.Ready {
			send(a)
			return
		}
	}
	for i := range m.nodes {
		send(&m.nodes[i])
	}
}

// roster gives each node the address that it came from. A node beside the leader
// may have come over loopback, and gets the address at which the others found the leader.
func (m *meeting) roster() []link.Member {
	var shared net.IP
	for _, a := range m.nodes {
		if ip := a.conn.LocalAddr().(*net.TCPAddr).IP; !ip.IsLoopback() {
			shared = ip
		}
	}
	var members []link.Member
	for _, a := range m.nodes {
		ip := a.conn.RemoteAddr().(*net.TCPAddr).IP
		if ip.IsLoopback() && shared != nil {
			ip = shared
		}
		a.member.IP = ip.String()
		members = append(members, a.member)
	}
	return members
}

func (m *meeting) missArrivals(detail string) {
	var missing []string
	for _, a := range m.nodes {
		if a.conn == nil {
			missing = append(missing, a.String())
		}
	}
	if missing != nil {
		m.settle(run.Imposed(run.ReasonNodeLost, "%s never arrived%s", text.Some(missing, 5), detail))
	}
}

func (m *meeting) lose(a *attendee, err error) {
	a.gone, m.saves.mayGoOn = true, true
	if m.outcome != nil && m.outcome.ExitCode == 0 { // success needs every node's files and logs
		m.outcome = nil
	} else if m.outcome != nil && m.Plan.Target.Traits.PlatformStartsNodes {
		m.events.note("lost %s on %s before it had saved; its files are those of its last periodic save", a.Node, a.member.Host)
	}
	m.settle(m.blame(a, run.Imposed(run.ReasonNodeLost, "lost %s on %s: %v", a.Node, a.member.Host, err)))
}

// advance boots the nodes once all are ready, and starts them once all have booted.
func (m *meeting) advance() {
	if m.outcome != nil || !m.allReached(link.Ready) {
		return
	}
	if m.started = m.allReached(link.Booted); m.started {
		_ = m.events.Flush() // so that whoever sees output also sees the run started; Close reports a failure
		m.broadcast(link.Message{Kind: link.Start})
		return
	}
	// Ray's workers need the head to be up, and those on one host abort if they start together.
	busy, headIsUp, isHead := map[string]bool{}, false, true
	for i := range m.nodes {
		a := &m.nodes[i]
		mustWait := false
		if a.Role.Framework == plan.Ray {
			mustWait = !isHead && !headIsUp || busy[a.member.Host]
			headIsUp, isHead = headIsUp || isHead && a.reached == link.Booted, false
			busy[a.member.Host] = busy[a.member.Host] || a.reached != link.Booted
		}
		if a.reached == link.Ready && !mustWait {
			a.reached = link.Boot
			a.conn.Send(link.Message{Kind: link.Boot})
		}
	}
}

func (m *meeting) allReached(stage link.Kind) bool {
	return !slices.ContainsFunc(m.nodes, func(a attendee) bool { return a.reached < stage })
}

func (m *meeting) broadcast(message link.Message) {
	for _, a := range m.nodes {
		if a.conn != nil && !a.gone {
			a.conn.Send(message)
		}
	}
}
