//go:build linux

package pystack

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/test/testenv"
)

// The empty lines and the loop make line numbers jump far, and backwards.
var script = `import sys, threading
lock = threading.Lock()
def größe():
    lock.acquire()
def 読む():
    for _ in sorted([1], key=lambda x: x):` + strings.Repeat("\n", 300) + `
        yield max([1], key=lambda _: wait())
def wait():
    print("ready", flush=True)
    sys.stdin.read()
lock.acquire()
threading.Thread(target=größe, daemon=True).start()
list(
    読む()
)
`

// pythons returns the one on the PATH, and those that TEST_PYTHONS lists.
func pythons(t *testing.T) []string {
	return append(filepath.SplitList(os.Getenv("TEST_PYTHONS")), testenv.Program(t, "python3"))
}

func describe(threads []Thread) string {
	var all []string
	for _, thread := range threads {
		var frames []string
		for _, f := range thread {
			if filepath.Base(f.File) == "trainé.py" {
				frames = append(frames, fmt.Sprint(f.Function, ":", f.Line))
			}
		}
		all = append(all, strings.Join(frames, " "))
	}
	return strings.Join(all, " | ")
}

func TestEveryThreadIsReadWithItsLines(t *testing.T) {
	const want = "<module>:313 読む:307 <lambda>:307 wait:310 | größe:4"
	dir := testenv.Dir(t, map[string]string{"trainé.py": script})
	for _, python := range pythons(t) {
		cmd := exec.Command(python, "-I", filepath.Join(dir, "trainé.py"))
		stdin, err := cmd.StdinPipe()
		testenv.Must(t, err)
		stdout, err := cmd.StdoutPipe()
		testenv.Must(t, err)
		testenv.Must(t, cmd.Start())
		_, err = bufio.NewReader(stdout).ReadString('\n')
		testenv.Must(t, err)

		var reader Reader
		var threads []Thread
		hasSettled := backoff.Until(t.Context(), 20*time.Second, func() bool {
			threads, err = reader.Read(cmd.Process.Pid)
			return describe(threads) == want
		})
		if !hasSettled {
			t.Errorf("%s: read %q (%v), want %q", python, describe(threads), err, want)
		}
		testenv.Must(t, stdin.Close())
		testenv.Must(t, cmd.Wait())
	}
}

func TestOtherProgramsAreNotPython(t *testing.T) {
	var reader Reader
	if _, err := reader.Read(os.Getpid()); !errors.Is(err, ErrNotPython) {
		t.Fatalf("the error is %v", err)
	}
}
