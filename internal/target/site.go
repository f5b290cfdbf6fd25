package target

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/sortie/sortie/internal/atomicfile"
	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/backend/proc"
	"github.com/sortie/sortie/internal/backend/slurm"
	"github.com/sortie/sortie/internal/backoff"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/problem"
	"github.com/sortie/sortie/internal/process"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/shell"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/dir"
)

// A Site is a Target on this very host.
type Site struct {
	kind    string
	store   dir.Store
	backend backend.Backend
	// jobEnv is what a job starts from, before any login.
	jobEnv shell.Environ
	// polling paces the questions to the backend.
	polling backoff.Backoff
}

// Open returns the site of this kind at root, for a client on this host.
func Open(kind, root string) (*Site, error) { return open(kind, root, false) }

// OpenOverSSH is Open for the runner that serves a client elsewhere, and that has had no login shell.
func OpenOverSSH(kind, root string) (*Site, error) { return open(kind, root, true) }

// open is the one switch on kind.
func open(kind, root string, overSSH bool) (*Site, error) {
	own := shell.Current()
	loginEnv := func() (shell.Environ, error) { return own, nil }
	if overSSH {
		own = own.Detached()
		loginEnv = sync.OnceValues(func() (shell.Environ, error) {
			ctx, cancel := context.WithTimeout(context.Background(), probePatience)
			defer cancel()
			return shell.LoginEnviron(ctx, own)
		})
	}
	root, err := resolveRoot(root, loginEnv)
	if err != nil {
		return nil, err
	}
	s := &Site{kind: kind, store: dir.Store(root), jobEnv: own}
	switch kind {
	case plan.Local, plan.SSH:
		s.backend = &proc.Backend{Store: s.store, Env: own}
		s.polling = backoff.Backoff{Min: 50 * time.Millisecond, Max: time.Second}
	case plan.Slurm:
		if !overSSH {
			s.jobEnv = own.BeforeLogin()
		}
		s.backend = slurm.New(s.store, loginEnv, s.jobEnv)
		s.polling = backoff.Backoff{Min: time.Second, Max: time.Minute}
	default:
		return nil, problem.Errorf("bad-target", "this sortie has no target kind %q", kind).WithFix("upgrade sortie")
	}
	return s, nil
}

// resolveRoot expands ~ and a login shell's variables, such as $SCRATCH.
func resolveRoot(root string, loginEnv func() (shell.Environ, error)) (string, error) {
	var errs []error
	expanded := os.Expand(root, func(name string) string {
		env, err := loginEnv()
		if name == "$" {
			return name
		}
		if err == nil && env[name] == "" {
			err = problem.Errorf("bad-target", "the root %s uses $%s, which a login there does not set", root, name).WithFix("write the folder out in the target's root")
		}
		errs = append(errs, err)
		return env[name]
	})
	if !filepath.IsAbs(expanded) {
		home, err := os.UserHomeDir()
		errs = append(errs, err)
		if expanded == "~" || strings.HasPrefix(expanded, "~/") {
			expanded = expanded[1:]
		}
		expanded = filepath.Join(home, expanded)
	}
	return filepath.Clean(expanded), errors.Join(errs...)
}

// Store implements Target.
func (s *Site) Store() store.Store { return s.store }

// Dir is Store, for callers that know they are on its host.
func (s *Site) Dir() dir.Store { return s.store }

// LendStdin gives the next run this standard input, where no scheduler stands between.
func (s *Site) LendStdin(stdin *os.File) {
	if b, ok := s.backend.(*proc.Backend); ok {
		b.Stdin = stdin
	}
}

// Close implements Target.
func (*Site) Close() error { return nil }

// Cancel implements Target.
func (s *Site) Cancel(ctx context.Context, id string) error {
	record, err := run.Read(ctx, s.store, id)
	if err != nil || record.Result != nil {
		return err
	}
	// A full disk must not keep a job running; without the mark it reads as cancelled from outside.
	markErr := s.store.Create(ctx, record.Folder().Cancel(), nil)
	if markErr != nil && !errors.Is(markErr, fs.ErrExist) && record.Key().Native == "" {
		return markErr
	}
	return s.backend.Release(ctx, record.Key())
}

// RunnerPrefix starts the file name of every delivered runner.
const RunnerPrefix = "runner-"

// runnerName is the name, holding its hash, under which this program is kept in a store.
var runnerName = sync.OnceValues(func() (string, error) {
	self, err := process.Self()
	if name := filepath.Base(self); err != nil || strings.HasPrefix(name, RunnerPrefix) {
		return name, err
	}
	f, err := os.Open(self)
	if err != nil {
		return "", err
	}
	defer f.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, f)
	return fmt.Sprintf("sortie-%x", hash.Sum(nil)[:8]), err
})

// pinRunner names this program in a plan that will wait in a queue, so that an upgrade cannot alter it.
func (s *Site) pinRunner(p *plan.Plan) (err error) {
	if s.kind != plan.Local {
		p.Runner, err = runnerName()
	}
	return err
}

// installRunner puts this program where compute nodes will look for it.
func (s *Site) installRunner(name string) error {
	path := s.store.Path(slurm.RunnerDir + "/" + name)
	if _, err := os.Stat(path); err == nil || s.kind != plan.Slurm {
		return nil
	}
	self, err := process.Self()
	if err != nil {
		return err
	}
	f, err := os.Open(self)
	if err != nil {
		return err
	}
	defer f.Close()
	return atomicfile.Write(path, f, 0o700)
}
