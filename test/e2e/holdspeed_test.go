//go:build e2e && linux

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/sortie/sortie/internal/run"
)

// BenchmarkEditLoopFar times from a one-file edit to the job's first line, in an allocation that both sides already have.
func BenchmarkEditLoopFar(b *testing.B) {
	for _, size := range []int{200, treeFiles} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			u := newUserOf(b, ownRig(b), "slurm")
			writeTree(b, u.dir, size)
			u.link.far.Store(true)
			ssh := u.byHand()
			hold := u.hold()

			// A person takes some seconds over an edit. By then the hold has unpacked its spare, which would slow the peer.
			awaitSpare := func() {
				u.eventually("the hold has a spare", func() bool {
					_, err := os.Stat(u.hostPath(u.root + "/" + run.Folder(hold).Spare() + "/ready"))
					return err == nil
				})
			}
			awaitSpare()
			job := u.status(hold).NativeID

			// Each side must print what the edit has just written. The file grows, since rsync goes by whole seconds.
			edits := 0
			edit := func() (line string) {
				edits++
				line = fmt.Sprint("edit ", edits)
				u.write(map[string]string{"pkg0/module1/file70.py": line + strings.Repeat("\n", edits)})
				return line
			}
			own := func() time.Duration {
				defer awaitSpare()
				line := edit()
				return firstLine(b, u.command("run", "--in", "dev", "--", "cat", "pkg0/module1/file70.py").cmd, line)
			}
			peer := func() time.Duration {
				const script = `rsync -az --no-inc-recursive --exclude sortie-runs -e "$0" "$1"/ login:peer/
					$0 login "cd peer && srun --overlap --jobid $2 cat pkg0/module1/file70.py"`
				line := edit()
				return firstLine(b, exec.Command("sh", "-ec", script, ssh, u.dir, job), line)
			}
			own()
			peer()
			versus(b, 0.7, own, peer)
		})
	}
}
