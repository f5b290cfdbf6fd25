//go:build e2e && linux

package e2e

import (
	"bytes"
	"debug/elf"
	encoding "encoding/binary"
	"os"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/target"
	"github.com/sortie/sortie/test/testenv"
)

// withClock writes a copy of sortie whose clock is off. Go ignores libfaketime, and a time namespace
// leaves the wall clock alone. But time.Now adds a constant to the system's seconds, which can be edited.
func withClock(t *testing.T, off time.Duration, path string) {
	if runtime.GOARCH != "amd64" {
		testenv.Lacks(t, "an x86-64 machine")
	}
	program, err := os.ReadFile(quickBinary())
	testenv.Must(t, err)
	file, err := elf.NewFile(bytes.NewReader(program))
	testenv.Must(t, err)
	symbols, err := file.Symbols()
	testenv.Must(t, err)
	now, section := symbols[slices.IndexFunc(symbols, func(s elf.Symbol) bool { return s.Name == "time.Now" })], file.Section(".text")
	code := program[now.Value-section.Addr+section.Offset:][:now.Size]

	epoch := -time.Date(1885, 1, 1, 0, 0, 0, 0, time.UTC).Unix()
	at := bytes.Index(code, encoding.LittleEndian.AppendUint32(nil, uint32(epoch)))
	if at < 0 {
		t.Fatal("time.Now no longer counts from 1885")
	}
	encoding.LittleEndian.PutUint32(code[at:], uint32(epoch+int64(off.Seconds())))
	syscall.ForkLock.RLock() // a child that inherited the open file would make it busy
	defer syscall.ForkLock.RUnlock()
	testenv.Must(t, os.WriteFile(path, program, 0o755))
}

// A laptop's clock differs from all of the cluster's. That of a login node, and with it
// of the compute nodes, which run the same program, differs from Slurm's and the file server's.
func TestSkewedClocks(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"slurm", "login/slurm"} {
		for _, off := range []time.Duration{-50 * time.Hour, 50 * time.Hour} {
			t.Run(kind+"/"+off.String(), func(t *testing.T) {
				u := newUser(t, kind)
				program := u.there + "/sortie"
				withClock(t, off, u.hostPath(program))
				skewed := func(args ...string) *session {
					s := u.command(args...)
					if last := len(s.cmd.Args) - 1; u.onLogin {
						s.cmd.Args[last] = strings.Replace(s.cmd.Args[last], "/opt/bin/sortie", program, 1)
					} else {
						s.cmd.Path = u.hostPath(program)
					}
					return s.start()
				}

				u.job("{run: echo $SORTIE_ATTEMPT >file; echo ran, resume: true, resources: {time: 10m}}")
				unmark := u.markSweep()
				submit := skewed("run")
				u.awaitStored(run.Folder("*").Plan())
				v := decode[run.View](skewed("status", "--json").wait().exits(0))
				equal(t, "the state while a gc is under way", v.State, run.Preparing)
				equal(t, "the skew", time.Until(v.Created).Round(time.Hour), off)
				unmark()
				submit.wait().exits(0).prints("ran\n")
				equal(t, "the attempt that wrote the file", u.collected("work/file"), "1\n")

				skewed("rm", v.ID).wait().exits(0)
				freed := func(age string) int {
					return decode[[]target.Freed](skewed("gc", "--on", "there", "--older-than", age, "--json").wait().exits(0))[0].Files
				}
				if early, due := freed("1h"), freed("0s"); early != 0 || due == 0 {
					t.Errorf("gc freed %d files that were too new, and %d that were old enough", early, due)
				}
			})
		}
	}
}
