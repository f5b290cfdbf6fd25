//go:build e2e && linux

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

func TestManySubmitsAtOnce(t *testing.T) {
	t.Parallel()
	u := newUser(t, "local")
	u.write(map[string]string{"a": "shared"})
	var all []*session
	for i := range 22 {
		all = append(all, u.start("run", "--", fmt.Sprint("cat a; echo ", i)))
	}
	for i, s := range all {
		s.wait().exits(0).prints(fmt.Sprintf("shared%d\n", i))
	}
	equal(t, "runs", [2]int{len(u.list()), len(u.list("--all"))}, [2]int{20, 22})
}

func TestOwnFoldersAreNeverSent(t *testing.T) {
	t.Parallel()
	u := newUser(t, "local")
	u.home, u.root = filepath.Join(u.dir, "state"), filepath.Join(u.dir, "root")
	u.addTarget("there", "--default")
	u.write(map[string]string{"a": ""})
	for range 2 {
		u.ok("run", "--", "ls", "-A").prints("a\n")
	}
	equal(t, "sortie-runs/.gitignore", u.collected("../.gitignore"), "*\n")
}

func TestLargeResultsWaitToBeAskedFor(t *testing.T) {
	t.Parallel()
	u := newUser(t, "local")
	u.ok("run", "--", `dd if=/dev/null of="$SORTIE_OUTPUT/sparse" bs=1048576 seek=1100 2>/dev/null`).says("1.1 GB", "sortie collect")
	if _, err := os.Stat(filepath.Join(u.dir, "sortie-runs", u.list()[0].ID, "outputs", "sparse")); err == nil {
		t.Error("it was collected")
	}
}
