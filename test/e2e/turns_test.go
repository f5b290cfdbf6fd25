//go:build e2e && linux

package e2e

import (
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sortie/sortie/test/testenv"
)

// Some of these tests sleep for minutes, and others take every core. Any one number of them at once would either leave
// the machine idle, or starve those that have a time limit. So a few always run, and more start while there is time to spare.
const (
	fewestAtOnce = 5
	mostAtOnce   = 14
	// spareCores is how much must be idle for one more to start.
	spareCores = 0.2
)

var turns struct {
	// queue is held by the test that is the next to start.
	queue sync.Mutex
	// running has the tests that have started, as its keys.
	running sync.Map
}

// awaitTurn returns once the machine has room for a test. It returns at once for one that has started.
func awaitTurn(t testing.TB) {
	_, hasStarted := turns.running.Load(t)
	if _, isBenchmark := t.(*testing.B); hasStarted || isBenchmark {
		return
	}
	turns.queue.Lock()
	defer turns.queue.Unlock()

	// The running tests may all be waiting for their own subtests, while other programs keep the machine busy. So the wait has an end.
	deadline := time.Now().Add(time.Minute)
	for countRunning() >= fewestAtOnce && time.Now().Before(deadline) {
		if idleCores(t) >= spareCores {
			break
		}
	}
	turns.running.Store(t, true)
	t.Cleanup(func() { turns.running.Delete(t) })
}

func countRunning() (count int) {
	for range turns.running.Range {
		count++
	}
	return count
}

// idleCores watches the machine for a moment, and returns how many of its cores were idle on average.
func idleCores(t testing.TB) float64 {
	const moment = 300 * time.Millisecond
	before := idleSeconds(t)
	time.Sleep(moment)
	return (idleSeconds(t) - before) / moment.Seconds()
}

// idleSeconds returns how long all cores together have been idle since the machine started.
func idleSeconds(t testing.TB) float64 {
	uptime, err := os.ReadFile("/proc/uptime")
	testenv.Must(t, err)
	seconds, err := strconv.ParseFloat(strings.Fields(string(uptime))[1], 64)
	testenv.Must(t, err)
	return seconds
}
