package leader

import (
	"context"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/runner/link"
	"github.com/sortie/sortie/internal/runner/node"
)

// A crew is the processes that start the nodes: the nodes themselves, or the platform's launchers.
type crew struct {
	listener net.Listener
	children []*process.Child
	// beside is set if the nodes run on the leader's machine.
	beside []int
}

// startNodes opens the leader's port and starts every node.
func (m *meeting) startNodes(env shell.Environ, hold []*os.File) (c *crew, err error) {
	c = &crew{}
	var addresses []string
	isCloud := m.Plan.Target.Traits.PlatformStartsNodes
	wide := m.Allocation.Distributed() || isCloud && len(m.nodes) > 1
	if port := m.Plan.Target.Traits.LeaderPort; wide && port > 0 {
		c.listener, addresses, _ = link.ListenOn(":" + strconv.Itoa(port))
	}
	if c.listener == nil {
		if c.listener, addresses, err = link.Listen(wide); err != nil {
			return c, err
		}
	}
	key := link.NewKey()
	if err := key.Serve(c.listener, m.Plan.Limits.Silence, m.relay); err != nil {
		return c, err
	}
	args := slices.Concat(m.StoreFlags, []string{
		"--run", m.Plan.ID, "--attempt", strconv.Itoa(m.number),
		"--leader", strings.Join(addresses, ","), "--eviction-grace", m.EvictionGrace.String(),
	})
	if isCloud {
		if err := m.call(args, key); err != nil {
			return c, err
		}
	}
	secret := shell.Environ{link.KeyVariable: string(key)}

	if !m.Allocation.Distributed() {
		for number := range m.nodes {
			if number == 0 || !isCloud {
				c.beside = append(c.beside, number)
			}
		}
		c.children, err = node.Launcher{Plan: m.Plan, Args: args, Env: env.With(secret), Hold: hold}.Start(c.beside)
		return c, err
	}
	argv, err := process.Runner(append([]string{"machine"}, args...)...)
	if err != nil {
		return c, err
	}
	commands, err := m.Allocation.Spread(argv)
	for i := 0; err == nil && i < len(commands); i++ {
		cmd := commands[i]
		cmd.Env, cmd.Stdout, cmd.Stderr = shell.Parse(cmd.Env).With(secret).List(), os.Stdout, os.Stderr
		var child *process.Child
		if child, err = process.Start(cmd); err == nil {
			c.children = append(c.children, child)
		}
	}
	return c, err
}

// dismiss waits for the crew to leave, and ends whatever does not.
func (m *meeting) dismiss(c *crew) {
	if c.listener != nil {
		_ = c.listener.Close() // turns away a node that comes late
	}
	if m.Plan.Target.Traits.PlatformStartsNodes && m.nodes[0].conn == nil { // it is still getting its supplies
		process.StopAll(time.Second, c.children...)
	}
	// Only a node that the leader has lost can still be busy, stopping by itself.
	ctx, cancel := context.WithTimeout(m.ctx, link.StopGrace+5*time.Second)
	defer cancel()
	for _, child := range c.children {
		child.WaitOrKill(ctx)
	}
	process.StopAll(0, c.children...)
	for _, number := range c.beside {
		node.ClearUp(m.Plan, number)
	}
}
