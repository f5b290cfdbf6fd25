package node

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/process"
)

// A node can be killed between a process's end and the save of its files. So it marks
// its folder when one ends, and whoever clears up after it leaves a marked folder for the user.
const finishedMark = "finished"

// markFinished returns where the node's files will be if it is killed, or "" if they would not outlast it.
// It is a pattern, since the folder is renamed only if someone lives to clear up.
func (n *node) markFinished() string {
	switch w := n.space; {
	case w.doomed || os.WriteFile(filepath.Join(w.private, finishedMark), nil, 0o600) != nil:
		return ""
	case n.inside():
		return n.Box + "*" + w.private
	default:
		return w.private + "*"
	}
}

// DescribeRemains tells the user where the files of a killed node are.
func DescribeRemains(n plan.Node, pattern, host string) string {
	return fmt.Sprintf("what %s had not saved is left in %s on %s", n, pattern, host)
}

// ClearUp removes the folder of a node that has gone, unless it holds finished work that was not saved.
// It returns a pattern for a folder that it kept, or "".
func ClearUp(p *plan.Plan, attempt, node int) (kept string) {
	private := privateDir(p, node)
	// A node in a container has its folder in the container's /tmp.
	for _, folder := range []string{private, filepath.Join(private, "tmp", filepath.Base(private))} {
		if _, err := os.Lstat(filepath.Join(folder, finishedMark)); err == nil && process.IsPrivateDir(private) {
			_ = os.Rename(private, fmt.Sprintf("%s.%d%s", private, attempt, unsavedSuffix)) // or it stays where it is
			return private + "*"
		}
	}
	RemoveWorkspace(p, node)
	return ""
}
