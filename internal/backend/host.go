package backend

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"strings"

	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store/dir"
)

// A Host is the machine on which a backend is opened.
type Host struct {
	// Env is what a runner here starts with.
	Env shell.Environ
	// LoginEnv returns the variables of a login here. It may take seconds the first time.
	LoginEnv func() (shell.Environ, error)
	// JobEnv is what a job starts from, before any login.
	JobEnv shell.Environ
	// Stdin, if set, becomes the standard input of a run's only process.
	Stdin *os.File
}

// Detach starts a runner that outlives this process, and returns once it has made its claim.
// Until then, readClaim returns fs.ErrNotExist. name is what errors call the runner.
func (h *Host) Detach(
	ctx context.Context, s dir.Store, k run.Key, name string, args []string, readClaim func() error,
) error {
	argv, err := process.Runner(args...)
	if err != nil {
		return err
	}
	logKey := run.Folder(k.Run).RunnerLog()
	log, err := os.OpenFile(s.Path(logKey), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()

	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir = string(s)
	cmd.Env = h.Env.List()
	cmd.Stdout = log
	cmd.Stderr = log
	if h.Stdin != nil {
		cmd.Stdin = h.Stdin
	}

	var claimErr error
	exit, err := process.StartUntil(ctx, cmd, func() bool {
		claimErr = readClaim()
		return claimErr == nil
	})
	switch {
	case exit != nil && errors.Is(claimErr, fs.ErrNotExist):
		lastWords := text.LastLines(s.Tail(logKey, 4096), 3)
		return fmt.Errorf("the %s %s: %s", name, exit, strings.Join(lastWords, "; "))
	case exit != nil:
		// The claim cannot be read, and the runner may have done all of its work by now.
		return fmt.Errorf("%w, so %w", claimErr, ErrUnknownOutcome)
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("the %s has not reported yet, so %w", name, ErrUnknownOutcome)
	}
	return err
}
