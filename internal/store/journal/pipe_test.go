//go:build unix

package journal

import (
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/test/testenv"
)

func TestPipeStoresAllThatWasWritten(t *testing.T) {
	for name, c := range map[string]struct {
		script, want string
		patience     time.Duration
	}{
		"a line, and then more than a pipe holds": {
			script:   "echo a; yes | head -c 300000; echo b >/dev/stdout",
			want:     "a\n" + strings.Repeat("y\n", 150_000) + "b\n",
			patience: time.Minute,
		},
		"a process that keeps it open": {
			script:   "exec 3<&0; echo a; cat <&3 &",
			want:     "a\n",
			patience: time.Millisecond,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := dir.Store(t.TempDir())
			w, err := NewWriter(s, "log", t.TempDir())
			testenv.Must(t, err)
			heard := make(chan struct{})
			hear := sync.OnceFunc(func() { close(heard) })
			p, err := NewPipe(w, func([]byte) { hear() })
			testenv.Must(t, err)
			p.patience = c.patience

			input, held, err := unpolledPipe()
			testenv.Must(t, err)
			defer input.Close()
			defer held.Close()
			cmd := exec.Command("sh", "-c", c.script)
			cmd.Stdin = input
			cmd.Stdout = p.File
			testenv.Must(t, cmd.Run())

			<-heard
			testenv.Must(t, p.Close())
			if got, _ := store.Read(t.Context(), s, "log"); string(got) != c.want {
				t.Errorf("the journal has %d bytes of %d, or other ones", len(got), len(c.want))
			}
		})
	}
}
