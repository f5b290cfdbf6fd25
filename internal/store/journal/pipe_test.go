//go:build unix

package journal

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/test/testenv"
)

func TestPipeStoresAllThatWasWritten(t *testing.T) {
	for name, c := range map[string]struct{ script, want string }{
		"a line, and then more than a pipe holds": {"echo a; yes | head -c 300000; echo b >/dev/stdout", "a\n" + strings.Repeat("y\n", 150_000) + "b\n"},
		"a process that keeps it open":            {"exec 3<&0; echo a; cat <&3 &", "a\n"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := dir.Store(t.TempDir())
			w, err := NewWriter(s, "log", t.TempDir())
			testenv.Must(t, err)
			p, err := NewPipe(w, nil)
			testenv.Must(t, err)
			input, held, err := unpolledPipe()
			testenv.Must(t, err)
			defer input.Close()
			defer held.Close()
			cmd := exec.Command("sh", "-c", c.script)
			cmd.Stdin, cmd.Stdout = input, p.File
			testenv.Must(t, cmd.Run())
			testenv.Must(t, p.Close())
			if got, _ := store.Read(t.Context(), s, "log"); string(got) != c.want {
				t.Errorf("the journal has %d bytes of %d, or other ones", len(got), len(c.want))
			}
		})
	}
}
