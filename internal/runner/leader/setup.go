package leader

import (
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/runner/link"
)

// nodeReached records that a node is ready or has booted, and lets the others take their next step.
func (a *attempt) nodeReached(n *nodeState, s stage) {
	n.stage = s
	if a.isSettled() {
		return
	}
	switch {
	case a.nodes.allReached(booted):
		a.startProcesses()
	case a.nodes.allReached(ready):
		a.bootNodes()
	default:
		a.admitNodes()
	}
}

// admitNodes lets nodes set up.
func (a *attempt) admitNodes() {
	if a.isSettled() {
		return
	}
	next := a.nextToSetUp().at(arrived)
	if len(next) == 0 {
		return
	}

	roster := link.Message{Kind: link.Roster, Members: a.nodes.roster(), Text: a.saves.base}
	for _, n := range next {
		n.stage = admitted
		n.conn.Send(roster)
	}
}

// nextToSetUp returns the nodes that may be setting up now. In a folder that they share, a setup that downloads
// or builds would race with itself. So the first node with each setup goes alone, and then all the others.
func (a *attempt) nextToSetUp() nodeStates {
	if !a.Plan.SharesFolder() {
		return a.nodes
	}
	for _, n := range a.nodes {
		hasSetup := len(n.Role.Setup.Steps) > 0 || n.Number == 0 && len(a.Plan.Target.Setup.Steps) > 0
		if n.Rank == 0 && hasSetup && n.stage < ready {
			return nodeStates{n}
		}
	}
	return a.nodes
}

// bootNodes tells the nodes to start their services and framework.
func (a *attempt) bootNodes() {
	for _, n := range a.nextToBoot().at(ready) {
		n.stage = booting
		n.conn.Send(link.Message{Kind: link.Boot})
	}
}

// nextToBoot returns the nodes that may be booting now. Ray's workers need
// the head to be up, and those on one host abort if they start together.
func (a *attempt) nextToBoot() nodeStates {
	var next nodeStates
	var head *nodeState
	isBusy := map[string]bool{}
	for _, n := range a.nodes {
		if n.Role.Framework != plan.Ray {
			next = append(next, n)
			continue
		}
		if head == nil {
			head = n
		}
		if (n == head || head.stage == booted) && !isBusy[n.member.Host] {
			next = append(next, n)
		}
		if n.stage != booted {
			isBusy[n.member.Host] = true
		}
	}
	return next
}

func (a *attempt) startProcesses() {
	a.phase = running
	a.events.flush() // Whoever sees the job's output must also see that the run has started.
	a.nodes.broadcast(link.Message{Kind: link.Start})
	go a.serveStacks()
	a.startHost()
}
