package leader

import (
	"net"
	"slices"

	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/runner/link"
)

// A stage is how far a node has come. Each has the message that leads to it.
type stage int

const (
	absent   stage = iota
	arrived        // It has sent Hello.
	admitted       // It has been sent the Roster, and sets up.
	ready          // It has sent Ready.
	booting        // It has been sent Boot.
	booted         // It has sent Booted.
)

// A nodeState is a node as the leader sees it.
type nodeState struct {
	plan.Node
	stage stage
	// conn and member are set once it has arrived.
	conn   *link.Conn
	member link.Member
	// gone is set once it has sent Done, or its link is lost.
	gone bool
}

func (n *nodeState) isPresent() bool { return n.stage != absent && !n.gone }

// nodeStates has all of an attempt's nodes, by number. The list itself never changes, so any goroutine may index it.
type nodeStates []*nodeState

func newNodeStates(p *plan.Plan) nodeStates {
	var nodes nodeStates
	for _, n := range p.Nodes() {
		nodes = append(nodes, &nodeState{Node: n})
	}
	return nodes
}

// find returns the node with a number that came from outside, or nil.
func (nodes nodeStates) find(number int) *nodeState {
	if number < 0 || number >= len(nodes) {
		return nil
	}
	return nodes[number]
}

func (nodes nodeStates) anyPresent() bool {
	return slices.ContainsFunc(nodes, (*nodeState).isPresent)
}

func (nodes nodeStates) allReached(s stage) bool {
	return !slices.ContainsFunc(nodes, func(n *nodeState) bool { return n.stage < s })
}

// at returns the nodes that are at a stage.
func (nodes nodeStates) at(s stage) nodeStates {
	return slices.DeleteFunc(slices.Clone(nodes), func(n *nodeState) bool { return n.stage != s })
}

func (nodes nodeStates) broadcast(message link.Message) {
	for _, n := range nodes {
		if n.isPresent() {
			n.conn.Send(message)
		}
	}
}

// roster gives each node the address that it came from. A node beside the leader may have come over
// loopback, or a network that only it can reach, so it gets the address at which the others found the leader.
func (nodes nodeStates) roster() []link.Member {
	var leaderIP net.IP
	for _, n := range nodes {
		if !n.isBesideLeader() {
			leaderIP = ipOf(n.conn.LocalAddr())
		}
	}

	var members []link.Member
	for _, n := range nodes {
		ip := ipOf(n.conn.RemoteAddr())
		if n.isBesideLeader() && leaderIP != nil {
			ip = leaderIP
		}
		member := n.member
		member.IP = ip.String()
		members = append(members, member)
	}
	return members
}

// isBesideLeader reports whether a node that has arrived is on the leader's machine.
func (n *nodeState) isBesideLeader() bool {
	from := ipOf(n.conn.RemoteAddr())
	return from.IsLoopback() || from.Equal(ipOf(n.conn.LocalAddr()))
}

func ipOf(address net.Addr) net.IP { return address.(*net.TCPAddr).IP }
