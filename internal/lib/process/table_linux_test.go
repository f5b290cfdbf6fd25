package process

import (
	"os"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/test/testenv"
)

func TestFindsAndStopsEveryDescendant(t *testing.T) {
	testenv.Must(t, Adopt())
	// Each leaves an orphan, and has a child that ignores TERM.
	const trees, each = 10, 3
	for range trees {
		_, err := Start(exec.Command("sh", "-c", `(sleep 600 &); (trap '' TERM; exec sleep 600) & exec sleep 600`))
		testenv.Must(t, err)
	}
	defer StopAll(0)
	sleepers := func(children family) (pids []int) {
		for queue := children(os.Getpid()); len(queue) > 0; queue = slices.Concat(queue[1:], children(queue[0].pid)) {
			if queue[0].name == "sleep" {
				pids = append(pids, queue[0].pid)
			}
		}
		return slices.Sorted(slices.Values(pids))
	}
	backoff.Until(t.Context(), time.Minute, func() bool { return len(sleepers(wholeFamily())) == trees*each })
	all := sleepers(wholeFamily())
	if got := sleepers(currentFamily()); len(all) != trees*each || !slices.Equal(got, all) {
		t.Errorf("found %v, and in the whole table %v", got, all)
	}
	StopAll(10 * time.Millisecond)
	for _, pid := range all {
		if _, exists := lookup(pid); exists {
			t.Errorf("process %d is left", pid)
		}
	}
}
