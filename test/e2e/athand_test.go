//go:build e2e && linux

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/target"
)

// The tests in this file are about reaching a run's files without collecting them all.

func TestFilesAreAtHandWhileARunGoesAndAfter(t *testing.T) {
	everywhere(t, func(t *testing.T, u *user) {
		wait, open := u.gate("go")
		u.write(map[string]string{"train.sh": "echo 0.9 > score; echo weights > model.pt; echo begun; " + wait + `; echo done > "$SORTIE_OUTPUT/note"`})
		id := u.submit("--", "sh", "train.sh")
		u.eventually("the job's files show", func() bool { return strings.Contains(u.ok("files").out(), "work/model.pt") })
		u.ok("cat", id, "score").prints("0.9\n")
		open()
		u.ok("wait")

		var paths []string
		for _, file := range decode[[]client.File](u.ok("files", "--json")) {
			paths = append(paths, string(file.Path))
		}
		equal(t, "the files", strings.Join(paths, " "), "outputs/note work/model.pt work/score logs/main.0.attempt1.log")
		u.ok("cat", id, "note").prints("done\n")
		u.ok("cat", id, "logs/main.0.attempt1.log").prints("begun\n")

		dir := strings.TrimSpace(u.ok("collect", "--exclude", "*.pt").out())
		equal(t, "the score", u.collected("work/score"), "0.9\n")
		if _, err := os.Stat(filepath.Join(u.dir, dir, "work/model.pt")); err == nil {
			t.Error("what was excluded has come home")
		}
		u.try("rm", id).exits(1).says("never collected in full")

		folder := decode[struct{ Folder target.Folder }](u.ok("status", "--json")).Folder
		if !strings.HasSuffix(folder.Path, u.root+"/runs/"+id) || folder.Bytes == 0 {
			t.Errorf("its folder is %+v", folder)
		}
		u.ok("gc", "--dry-run", "--on", "there").says("there holds", id)
	})
}

func TestCatOfASmallFileMovesLittle(t *testing.T) {
	t.Parallel()
	u := newUser(t, "ssh")
	// The listing of the many small files would be too much by itself.
	u.ok("run", "--no-collect", "--", "truncate -s 1G model.pt; seq 2000 | xargs touch; echo 0.93 > score")

	before := u.link.sent.Load() + u.link.received.Load()
	u.ok("cat", "latest", "score").prints("0.93\n")
	moved := u.link.sent.Load() + u.link.received.Load() - before
	t.Logf("cat moved %d bytes over ssh", moved)
	if moved >= 100_000 {
		t.Error("that is not under 100 kB")
	}
}
