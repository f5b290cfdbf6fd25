package target

import (
	"context"
	"net/http"
	"os"
	"sync"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/internal/store/mirror"
)

// A Site is a Target that this very process works on: a store, and a backend beside it.
//
// Sites differ in two ways. The store is a folder, a bucket or a Remote, which storage hides. And the backend
// may have abilities beyond backend.Backend, of which the two that shape whole operations are fields here.
type Site struct {
	config backend.Config
	kind   backend.Kind
	host   *backend.Host
	// overSSH is set if this process serves a client elsewhere, and has had no login shell.
	overSSH bool

	backend backend.Backend
	// service is the backend again, if it is reached with credentials and there is no host to work on.
	service backend.Service
	// fleet is the backend again, if its machines stay until they are deleted.
	fleet backend.Fleet

	store   store.Store
	runs    run.Reader
	storage storage
	// root is the store as a folder, and cache the folder that runs share. Both are empty if the store is elsewhere.
	root, cache dir.Store
	// remote is set if the store is a folder that only the platform's machines see.
	remote Remote

	// attended holds the ids of the runs whose agent a watch of this site is.
	attended sync.Map
	// detachAgent and transportFor are fields so that tests need no process and no network.
	detachAgent  func(ctx context.Context, host backend.Host, folder run.Folder, claim string) error
	transportFor func(env map[string]string) http.RoundTripper
}

// storage is what a site does in one way for a folder, and in another for a bucket.
type storage interface {
	// readPace bounds the pauses between two reads of a run's folder.
	readPace() backoff.Backoff
	// listAll lists a folder, with the temporary files that store.Entries hides.
	listAll(ctx context.Context, folder string) ([]store.Entry, error)
	// inherit gives a new run copies of files that lie elsewhere in the store.
	inherit(ctx context.Context, p *plan.Plan, files mirror.Listing) error
	// ensureRunner makes sure that a plan's runner is where its nodes will look for it.
	ensureRunner(ctx context.Context, p *plan.Plan) error
	// files lists what a run has produced.
	files(ctx context.Context, record *run.Record) (Files, error)
	// freeCache deletes the environments, images and assembled inputs that no run needs.
	freeCache(ctx context.Context, g *gc) error
}

// isBucket reports whether the store is one, or is as far away as one. Otherwise it is a folder of this host.
func (s *Site) isBucket() bool { return s.root == "" }

// Store implements Target.
func (s *Site) Store() store.Store { return s.store }

// Cache implements Target.
func (s *Site) Cache() store.Store {
	if s.isBucket() {
		return s.store
	}
	return s.cache
}

// Dirs is Store and Cache, for callers that know they are on their host.
func (s *Site) Dirs() (root, cache dir.Store) { return s.root, s.cache }

// Close implements Target.
func (s *Site) Close() error {
	if s.remote == nil {
		return nil
	}
	return s.remote.Close()
}

// LendStdin gives the next run this standard input, where no scheduler stands between.
func (s *Site) LendStdin(stdin *os.File) {
	if !s.config.Traits.MayEvict {
		s.host.Stdin = stdin
	}
}
