package target

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"sync"

	"github.com/sortie/sortie/internal/backend"
	kinds "github.com/sortie/sortie/internal/backend/all"
	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	stores "github.com/sortie/sortie/internal/store/all"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/internal/target/notice"
)

// Open returns a target's site, for a client on this host. It makes no call to a scheduler or a cloud yet.
func Open(c backend.Config) (*Site, error) {
	env := shell.Current()
	host := &backend.Host{
		Env:      env,
		JobEnv:   env,
		LoginEnv: func() (shell.Environ, error) { return env, nil },
	}
	if kinds.TraitsOf(c.Target).HasLoginNode {
		host.JobEnv = env.BeforeLogin()
	}
	return OpenOn(host, c)
}

// OpenOverSSH is Open for the runner that serves a client elsewhere, and that has had no login shell.
func OpenOverSSH(c backend.Config) (*Site, error) {
	env := shell.Current().Detached()
	loginEnv := sync.OnceValues(func() (shell.Environ, error) {
		ctx, cancel := context.WithTimeout(context.Background(), probeTimeout)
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

	root, err := resolvePath(c.Root, host.LoginEnv)
	if err != nil {
		return nil, err
	}
	s := New(kind, c, dir.Store(root), host)
	if c.Cache == "" {
		return s, nil
	}

	shared, err := resolvePath(c.Cache, host.LoginEnv)
	if err != nil {
		return nil, err
	}
	// A lab may name one folder, and what is in it runs with its user's rights. So each user gets a part.
	user := cmp.Or(host.Env["USER"], strconv.Itoa(os.Getuid()))
	s.useFolders(s.root, dir.Store(filepath.Join(shared, user)))
	return s, nil
}

// New returns the site of a kind over a store that is open. The store is also its cache.
func New(kind backend.Kind, c backend.Config, st store.Store, host *backend.Host) *Site {
	s := newSite(kind, c, st, host)
	if root, isFolder := folderOf(st); isFolder {
		s.useFolders(root, root)
	} else {
		s.storage = bucketStorage{store: st.(store.Bucket)}
	}
	return s
}

// newSite returns a site that has no storage yet.
func newSite(kind backend.Kind, c backend.Config, st store.Store, host *backend.Host) *Site {
	c.Traits = cmp.Or(c.Traits, kind.Traits)
	s := &Site{
		config:  c,
		kind:    kind,
		host:    host,
		backend: kind.Open(c, st, host),
		store:   st,
		runs:    kinds.Runs(st),
	}
	s.detachAgent = s.detachProcess
	s.transportFor = notice.Transport
	s.service, _ = s.backend.(backend.Service)
	s.fleet, _ = s.backend.(backend.Fleet)
	return s
}

func (s *Site) useFolders(root, cache dir.Store) {
	s.root = root
	s.cache = cache
	s.storage = folderStorage{store: s.store, root: root, cache: cache, traits: s.config.Traits}
}

// folderOf returns the folder behind a store, and behind any wrappers around it.
func folderOf(st store.Store) (dir.Store, bool) {
	if wrapper, ok := st.(interface{ Unwrap() store.Store }); ok {
		return folderOf(wrapper.Unwrap())
	}
	folder, ok := st.(dir.Store)
	return folder, ok
}

// resolvePath expands ~ and a login shell's variables, such as $SCRATCH. A relative path starts at the home folder.
func resolvePath(given string, loginEnv func() (shell.Environ, error)) (string, error) {
	folder, err := shell.ExpandPath(given, loginEnv)
	if unset, ok := errors.AsType[shell.UnsetError](err); ok {
		const format = "the folder %s uses $%s, which a login there does not set"
		return "", problem.Errorf(problem.BadTarget, format, given, unset.Name).WithFix("write it out in the target")
	}
	return folder, err
}
