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

	"github.com/sortie/sortie/internal/backend"
	kinds "github.com/sortie/sortie/internal/backend/all"
	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/lib/safefile"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	stores "github.com/sortie/sortie/internal/store/all"
	"github.com/sortie/sortie/internal/store/dir"
)

// A Site is a Target that this very process works on: a store, and a backend beside it.
type Site struct {
	config  backend.Config
	kind    backend.Kind
	host    *backend.Host
	overSSH bool
	backend backend.Backend
	// service is the backend again, if the store is a bucket.
	service backend.Service

	store store.Store
	runs  run.Reader
	// root is the store again, and cache the folder that runs share. Both are empty if the store is a bucket.
	root, cache dir.Store
	// looking paces the reads of run folders.
	looking backoff.Backoff
}

// Open returns a target's site, for a client on this host. It makes no call to a scheduler or a cloud yet.
func Open(c backend.Config) (*Site, error) {
	env := shell.Current()
	host := &backend.Host{Env: env, JobEnv: env, LoginEnv: func() (shell.Environ, error) { return env, nil }}
	if kinds.TraitsOf(c.Target).HasLoginNode {
		host.JobEnv = env.BeforeLogin()
	}
	return OpenOn(host, c)
}

// OpenOverSSH is Open for the runner that serves a client elsewhere, and that has had no login shell.
func OpenOverSSH(c backend.Config) (*Site, error) {
	env := shell.Current().Detached()
	loginEnv := sync.OnceValues(func() (shell.Environ, error) {
		ctx, cancel := context.WithTimeout(context.Background(), probePatience)
		defer cancel()
		return shell.LoginEnviron(ctx, env)
	})
	s, err := OpenOn(&backend.Host{Env: env, JobEnv: env, LoginEnv: loginEnv}, c)
	if err != nil {
		return nil, err
	}
	s.overSSH = true
	return s, nil
}

// OpenOn is Open with a host's variables given.
func OpenOn(host *backend.Host, c backend.Config) (*Site, error) {
	kind, err := kinds.Get(c.Kind)
	if err != nil {
		return nil, err
	}
	if stores.IsBucket(c.Root) && kind.Traits.DiskDiesWithRun {
		bucket := stores.Open(c.Root, stores.Access{Options: c.Options, Env: host.Env, IsSecret: run.IsSecrets})
		return New(kind, c, bucket, host), nil
	}
	root, err := resolveRoot(c.Root, host.LoginEnv)
	if err != nil {
		return nil, err
	}
	s := New(kind, c, dir.Store(root), host)
	if c.Cache != "" {
		shared, err := resolveRoot(c.Cache, host.LoginEnv)
		if err != nil {
			return nil, err
		}
		// A lab may name one folder, and what is in it runs with its user's rights.
		user := cmp.Or(host.Env["USER"], strconv.Itoa(os.Getuid()))
		s.cache = dir.Store(filepath.Join(shared, user))
	}
	return s, nil
}

// New returns the site of a kind over a store that is open.
func New(kind backend.Kind, c backend.Config, st store.Store, host *backend.Host) *Site {
	c.Traits = cmp.Or(c.Traits, kind.Traits)
	s := &Site{config: c, kind: kind, host: host, backend: kind.Open(c, st, host), store: st, runs: kinds.Runs(st)}
	s.service, _ = s.backend.(backend.Service)
	if root, isFolder := folderOf(st); isFolder {
		s.root = root
		s.cache = root
		s.looking = backoff.Backoff{Min: 10 * time.Millisecond, Max: time.Second}
	} else {
		s.looking = backoff.Backoff{Min: 200 * time.Millisecond, Max: 10 * time.Second}
	}
	return s
}

// folderOf returns the folder behind a store, and behind any wrappers around it.
func folderOf(st store.Store) (dir.Store, bool) {
	if wrapper, ok := st.(interface{ Unwrap() store.Store }); ok {
		return folderOf(wrapper.Unwrap())
	}
	folder, ok := st.(dir.Store)
	return folder, ok
}

// isBucket reports whether the store is one. Otherwise it is a folder of this host.
func (s *Site) isBucket() bool { return s.root == "" }

// Store implements Target.
func (s *Site) Store() store.Store { return s.store }

// Close implements Target.
func (*Site) Close() error { return nil }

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
func (s *Site) Cache() store.Store {
	if s.isBucket() {
		return s.store
	}
	return s.cache
}

// Dirs is Store and Cache, for callers that know they are on their host.
func (s *Site) Dirs() (root, cache dir.Store) { return s.root, s.cache }

// LendStdin gives the next run this standard input, where no scheduler stands between.
func (s *Site) LendStdin(stdin *os.File) {
	if !s.config.Traits.MayEvict {
		s.host.Stdin = stdin
	}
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
	if p.Target.Cache = string(s.cache); !s.config.Traits.IsLocal {
		p.Runner, err = runnerName()
	}
	return err
}

// installRunner puts this program where compute nodes will look for it.
func (s *Site) installRunner(name string) error {
	path := s.root.Path(run.RunnerDir + "/" + name)
	if _, err := os.Stat(path); err == nil || !s.config.Traits.HasLoginNode {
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
