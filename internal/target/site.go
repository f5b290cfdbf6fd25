package target

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/sortie/sortie/internal/backend/proc"
	"github.com/sortie/sortie/internal/backend/slurm"
	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/lib/safefile"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/dir"
)

// A Site is a Target on this very host.
type Site struct {
	core
	kind         string
	overSSH      bool
	store, cache dir.Store
	// here starts runners on this host: a builder, and the leader too if there is no scheduler.
	here *proc.Backend
	// jobEnv is what a job starts from, before any login.
	jobEnv shell.Environ
}

// Open returns a target's site, for a client on this host.
func Open(c Config) (*Site, error) { return open(c, false) }

// OpenOverSSH is Open for the runner that serves a client elsewhere, and that has had no login shell.
func OpenOverSSH(c Config) (*Site, error) { return open(c, true) }

func open(c Config, overSSH bool) (*Site, error) {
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
	root, err := resolveRoot(c.Root, loginEnv)
	cache := root
	if err == nil && c.Cache != "" {
		cache, err = resolveRoot(c.Cache, loginEnv)
		// A lab may name one folder, and what is in it runs with its user's rights.
		cache = filepath.Join(cache, cmp.Or(own["USER"], strconv.Itoa(os.Getuid())))
	}
	if err != nil {
		return nil, err
	}
	s := &Site{kind: c.Kind, overSSH: overSSH, store: dir.Store(root), cache: dir.Store(cache), jobEnv: own}
	s.here = &proc.Backend{Store: s.store, Env: own}
	s.core = core{groundwork: s, store: s.store, looking: backoff.Backoff{Min: 10 * time.Millisecond, Max: time.Second}}
	switch s.kind {
	case plan.Local, plan.SSH:
		s.backend = s.here
		s.polling = backoff.Backoff{Min: 50 * time.Millisecond, Max: time.Second}
	case plan.Slurm:
		if !overSSH {
			s.jobEnv = own.BeforeLogin()
		}
		s.backend = slurm.New(s.store, loginEnv, s.jobEnv)
		s.polling = backoff.Backoff{Min: time.Second, Max: time.Minute}
	default:
		return nil, problem.Errorf(problem.BadTarget, "this sortie has no target kind %q", s.kind).WithFix("upgrade sortie")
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
			err = problem.Errorf(problem.BadTarget, "the folder %s uses $%s, which a login there does not set", root, name).WithFix("write it out in the target")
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

// Cache implements Target.
func (s *Site) Cache() store.Store { return s.cache }

// Dirs is Store and Cache, for callers that know they are on their host.
func (s *Site) Dirs() (root, cache dir.Store) { return s.store, s.cache }

// LendStdin gives the next run this standard input, where no scheduler stands between.
func (s *Site) LendStdin(stdin *os.File) {
	if s.kind != plan.Slurm {
		s.here.Stdin = stdin
	}
}

// Cancel implements Target.
func (s *Site) Cancel(ctx context.Context, id string) error {
	record, err := s.markCancelled(ctx, id)
	if record == nil {
		return err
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

// pin names the cache in a plan, and this program too, so that an upgrade cannot alter a run that waits in a queue.
func (s *Site) pin(p *plan.Plan) (err error) {
	if p.Target.Cache = string(s.cache); s.kind != plan.Local {
		p.Runner, err = runnerName()
	}
	return err
}

// installRunner puts this program where compute nodes will look for it.
func (s *Site) installRunner(name string) error {
	path := s.store.Path(run.RunnerDir + "/" + name)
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
	return safefile.Write(path, f, 0o700)
}
