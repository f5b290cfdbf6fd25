//go:build unix

package backend

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/test/testenv"
)

// TestMain plays a runner that prints its arguments and fails.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == process.RunnerVerb {
		fmt.Println("cannot", strings.Join(os.Args[2:], " "))
		os.Exit(3)
	}
	os.Exit(m.Run())
}

// detach starts that runner, whose claim always reads as claimErr.
func detach(ctx context.Context, t *testing.T, claimErr error) error {
	key := run.Key{Run: "1t6qtcwern5m"}
	root := dir.Store(testenv.Dir(t, map[string]string{run.Folder(key.Run).Intent(): ""}))
	host := &Host{Env: shell.Environ{"GOCOVERDIR": string(root)}}
	return host.Detach(ctx, root, key, "builder", []string{"agent"}, func() error { return claimErr })
}

func TestDetachQuotesARunnerThatDiedBeforeItsClaim(t *testing.T) {
	err := detach(t.Context(), t, fs.ErrNotExist)
	if err == nil || errors.Is(err, ErrUnknownOutcome) || !strings.Contains(err.Error(), "3: cannot agent") {
		t.Errorf("want a sure failure with the exit code and the output, got %v", err)
	}
}

func TestDetachIsUnsureIfTheClaimCannotBeRead(t *testing.T) {
	err := detach(t.Context(), t, syscall.EIO)
	if !errors.Is(err, ErrUnknownOutcome) || !errors.Is(err, syscall.EIO) {
		t.Errorf("want an unknown outcome with its cause, got %v", err)
	}
}
