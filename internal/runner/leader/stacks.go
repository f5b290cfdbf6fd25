package leader

import (
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/runner/link"
	"github.com/sortie/sortie/internal/store"
)

// stacksTimeout is how long a node may take. Reading a process that is stuck in the kernel can hang too.
const stacksTimeout = 10 * time.Second

// A stackRound is one gathering of every node's stacks.
type stackRound struct {
	awaited nodeStates
	groups  []run.StackGroup
	// wanting has those who get the result.
	wanting []func(run.Stacks)
}

// takeStacks asks the nodes, unless they have just been asked. then is called once the stacks have been stored.
func (a *attempt) takeStacks(then func(run.Stacks)) {
	if a.stackRound != nil {
		a.stackRound.wanting = append(a.stackRound.wanting, then)
		return
	}
	round := &stackRound{awaited: slices.Clone(a.nodes), wanting: []func(run.Stacks){then}}
	a.stackRound = round
	a.nodes.broadcast(link.Message{Kind: link.TakeStacks})
	a.inbox.postAfter(stacksTimeout, func() { a.endStackRound(round) })
}

func (a *attempt) nodeTookStacks(n *nodeState, groups []run.StackGroup) {
	round := a.stackRound
	if round == nil || !slices.Contains(round.awaited, n) {
		return
	}
	round.groups = append(round.groups, groups...)
	round.awaited = slices.DeleteFunc(round.awaited, func(other *nodeState) bool { return other == n })
	if len(round.awaited) == 0 {
		a.endStackRound(round)
	}
}

func (a *attempt) endStackRound(round *stackRound) {
	if a.stackRound != round {
		return
	}
	a.stackRound = nil
	for _, n := range round.awaited {
		round.groups = append(round.groups, run.StackGroup{
			Members: []run.StackMember{{Process: plan.Process{Role: n.Role.Name, Index: n.FirstIndex()}}},
			Text:    fmt.Sprintf("%s on %s gave no stacks; a process there may be stuck in the kernel\n", n.Node, n.member.Host),
			Place:   "a place that " + n.member.Host + " does not tell",
		})
	}

	stacks := run.GroupStacks(round.groups)
	// A store that hangs may be the very cause of the stall, and must not keep the leader from ending it.
	stored := make(chan struct{})
	go func() {
		_ = store.PutJSON(a.ctx, a.Store, a.folder.Stacks(a.number), stacks) // Whoever wants them finds none, and says so.
		close(stored)
	}()
	go func() {
		select {
		case <-stored:
		case <-time.After(stacksTimeout):
		}
		a.inbox.post(func() {
			for _, then := range round.wanting {
				then(stacks)
			}
		})
	}()
}

// serveStacks answers the clients that want stacks, until the attempt is over. It has a goroutine of its own.
// They ask through the store, since that is the one way to a job on every kind of target.
func (a *attempt) serveStacks() {
	pause := 1500 * time.Millisecond
	if _, isBucket := a.Store.(store.Bucket); isBucket {
		pause = 5 * time.Second
	}
	for {
		select {
		case <-time.After(pause):
		case <-a.inbox.closed:
			return
		}
		if !a.areStacksWanted() {
			continue
		}

		taken := make(chan struct{})
		a.inbox.post(func() { a.takeStacks(func(run.Stacks) { close(taken) }) })
		select {
		case <-taken:
			_ = a.Store.Delete(a.ctx, a.folder.StacksWanted(a.number)) // If it stays, they are taken again.
		case <-a.inbox.closed:
			return
		}
	}
}

// areStacksWanted takes a failure for no, since it soon looks again.
func (a *attempt) areStacksWanted() bool {
	key := a.folder.StacksWanted(a.number)
	if _, isBucket := a.Store.(store.Bucket); isBucket {
		exists, _ := store.Exists(a.ctx, a.Store, key)
		return exists
	}
	// NFS remembers that a file was missing, but not what a folder held.
	entries, _ := store.Entries(a.ctx, a.Store, path.Dir(key))
	return slices.ContainsFunc(entries, func(e store.Entry) bool { return e.Name == path.Base(key) })
}
