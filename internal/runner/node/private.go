package node

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/store/dir"
)

// loginEnviron is for a folder that uses a variable, such as $SCRATCH, which only a login sets.
var loginEnviron = sync.OnceValues(func() (shell.Environ, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	return shell.LoginEnviron(ctx, shell.Current())
})

// scratchBase returns the folder that holds the private folders of this machine's nodes.
func scratchBase(t plan.Target) (string, error) {
	switch {
	case t.NodeScratch != "":
		return shell.ExpandPath(t.NodeScratch, loginEnviron)
	case t.Traits.HasLoginNode:
		return cmp.Or(os.Getenv("SLURM_TMPDIR"), os.TempDir()), nil
	}
	// Outside a cluster /tmp is often memory, which is no place for large files.
	return cmp.Or(os.Getenv("TMPDIR"), "/var/tmp"), nil
}

// privateDir has the same name in every attempt, and on every machine of a cloud run,
// since checkpoints record absolute paths.
func privateDir(base string, p *plan.Plan, node int) string {
	if resolved, err := filepath.EvalSymlinks(base); err == nil {
		base = resolved
	}
	if p.Target.Traits.MachinePerNode {
		node = 0
	}
	return filepath.Join(base, fmt.Sprintf("sortie-%s-%d", p.ID, node))
}

// ClearUp removes the private folder of a node that has gone.
func ClearUp(p *plan.Plan, node int) {
	if base, err := scratchBase(p.Target); err == nil { // Otherwise the node has made none.
		removeIfOwn(privateDir(base, p, node))
	}
}

func removeIfOwn(private string) {
	if process.IsPrivateDir(private) {
		_ = dir.RemoveAll(private) // What stays only takes space.
	}
}

// makePrivateDir takes another name if someone else has the usual one.
func (c Config) makePrivateDir() (string, error) {
	target := c.Plan.Target
	if c.isInContainer() { // Its /tmp lies there already.
		target.NodeScratch = ""
	}
	base, err := scratchBase(target)
	if err == nil && target.NodeScratch != "" {
		err = os.MkdirAll(base, 0o700)
	}
	if err != nil {
		return "", fmt.Errorf("the target's node_scratch, %s, cannot be used: %w", target.NodeScratch, err)
	}

	private := privateDir(base, c.Plan, c.Number)
	removeIfOwn(private)
	if os.Mkdir(private, 0o700) == nil {
		return private, nil
	}
	if target.NodeScratch == "" { // The system's own folder will do as well.
		base = ""
	}
	return os.MkdirTemp(base, filepath.Base(private)+"-")
}

// noteIfInMemory tells a job that uses its private folder if that counts against the job's memory.
func (n *node) noteIfInMemory() {
	target := n.Plan.Target
	if n.self.Rank > 0 || !target.Traits.HasLoginNode || target.NodeScratch != "" || !isInMemory(n.folders.private) {
		return
	}
	role := n.self.Role
	namesScratch := func(script text.Raw) bool { return strings.Contains(string(script), "SORTIE_SCRATCH") }

	const advice = "in memory here, so files there count against the job's; the target's `node_scratch` names another folder"
	switch {
	case n.isInContainer():
		n.note("the container's home and /tmp are %s", advice)
	case namesScratch(role.Command.Script) || slices.ContainsFunc(role.Setup.Steps, namesScratch):
		n.note("$SORTIE_SCRATCH is %s", advice)
	}
}
