//go:build unix

package target_test

import (
	"io/fs"
	"testing"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/internal/store/storetest"
	"github.com/sortie/sortie/internal/target"
	"github.com/sortie/sortie/test/testenv"
)

func openHost(login shell.Environ, root, cache string) (*target.Site, error) {
	host := &backend.Host{Env: login, LoginEnv: func() (shell.Environ, error) { return login, nil }}
	config := backend.Config{Target: plan.Target{Kind: "ssh", Cache: cache}, Access: backend.Access{Root: root}}
	return target.OpenOn(host, config)
}

func TestRootIsResolvedAsALoginWould(t *testing.T) {
	t.Setenv("HOME", "/home/ada")
	for given, want := range map[string]dir.Store{
		"~":               "/home/ada",
		"~/runs":          "/home/ada/runs",
		"runs":            "/home/ada/runs",
		"~bob/runs":       "/home/ada/~bob/runs",
		"$SCRATCH/sortie": "/big/sortie",
		"/a/$$b/../c$$":   "/a/c$",
	} {
		site, err := openHost(shell.Environ{"SCRATCH": "/big"}, given, "")
		testenv.Must(t, err)
		if root, cache := site.Dirs(); root != want || cache != want {
			t.Errorf("%s gives the root %s and the cache %s, want %s", given, root, cache, want)
		}
	}
}

func TestSharedCacheHasAPartForEachUser(t *testing.T) {
	site, err := openHost(shell.Environ{"USER": "ada"}, "/root", "/lab/cache")
	testenv.Must(t, err)
	if got := site.Cache(); got != dir.Store("/lab/cache/ada") {
		t.Errorf("the cache is %v", got)
	}
}

func TestBadTargetsAreRefused(t *testing.T) {
	// With the variable left empty, these would be folders at the top of the filesystem.
	if _, err := openHost(nil, "$SCRATCH/sortie", ""); !problem.Has(err, problem.BadTarget) {
		t.Errorf("a root with an unset variable gives %v", err)
	}
	if _, err := openHost(nil, "/root", "$LAB/cache"); !problem.Has(err, problem.BadTarget) {
		t.Errorf("a cache with an unset variable gives %v", err)
	}
	unknown := backend.Config{Target: plan.Target{Kind: "mainframe"}}
	for _, open := range []func(backend.Config) (*target.Site, error){target.Open, target.OpenOverSSH} {
		if _, err := open(unknown); !problem.Has(err, problem.BadTarget) {
			t.Errorf("an unknown kind gives %v", err)
		}
	}
}

// fencedWorld has its store in a fence, which must be as it was when the test ends.
func fencedWorld(t *testing.T) *world {
	fence := testenv.NewFence(t, "root")
	t.Cleanup(fence.Check)
	w := newWorld(t, onHost)
	w.fake.Store = dir.Store(fence.Path("root"))
	w.site = w.open(&storetest.Injector{})
	w.put(runnerKey, "a runner")
	return w
}

func TestRunIDsThatLeadOutOfTheStoreAreRefused(t *testing.T) {
	w := fencedWorld(t)
	w.queue()
	for _, bad := range []string{"", ".", "..", "../../next-door", "a//b"} {
		_, err := w.site.Submit(w.ctx, w.submission(bad))
		w.wantError(err, fs.ErrInvalid)
		w.wantError(w.site.Cancel(w.ctx, bad), fs.ErrInvalid)
		_, err = w.site.Files(w.ctx, bad)
		w.wantError(err, fs.ErrInvalid)
		updates := w.watch(target.Query{Runs: []string{bad}})
		w.equal("has a problem", len(updates) == 1 && updates[0].Problem != nil, true)
	}
	w.equal("the list", w.listed(), map[string]run.State{id: run.Queued})
}

func TestPacksAndRunnersThatLeadOutOfTheStoreAreRefused(t *testing.T) {
	w := fencedWorld(t)
	badPack := w.submission(id)
	badPack.Packs["../../victim"] = []byte("overwritten")
	badRunner := w.submission(id)
	badRunner.Plan.StaticRunner = "../../victim"

	for _, sub := range []target.Submission{badPack, badRunner} {
		_, err := w.site.Submit(w.ctx, sub)
		w.wantError(err, fs.ErrInvalid)
		w.wantNoRuns()
	}
}
