//go:build unix

package cache

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/test/testenv"
)

var (
	testKey   = Key("requirements")
	testEntry = Environments + "/" + testKey
)

// A user is a run that uses a cache.
type user struct {
	Cache
	t    *testing.T
	said []string
}

func newStore(t *testing.T) dir.Store {
	s := dir.Store(t.TempDir())
	t.Cleanup(func() { _ = dir.RemoveAll(string(s)) }) // It has read-only folders.
	return s
}

func newUser(t *testing.T, s dir.Store) *user {
	u := &user{Cache: Cache{Store: s, User: t.TempDir()}, t: t}
	u.Say = func(format string, args ...any) { u.said = append(u.said, fmt.Sprintf(format, args...)) }
	return u
}

func install(folder string) error { return os.WriteFile(folder+"/python", []byte("built"), 0o644) }

func recipe(build func(folder string) error) Recipe {
	return Recipe{Kind: Environments, Key: testKey, Name: "env", Build: build, Usable: IsUnwritten}
}

// gets checks which generation the user is given, and what it is told meanwhile. It returns the folder.
func (u *user) gets(r Recipe, generation int, messages ...string) string {
	u.t.Helper()
	u.said = nil
	folder, err := u.Get(u.t.Context(), r)
	if err != nil || folder != u.Path(generationOf(testEntry, generation)) || !slices.Equal(u.said, messages) {
		u.t.Errorf("got %s, %v, saying %q; want generation %d, saying %q", folder, err, u.said, generation, messages)
	}
	return folder
}

const (
	saysBuilding = "building env"
	saysWaiting  = "waiting for env, which another run is building"
	saysSpoiled  = "env is no longer as it was built, perhaps after a scratch purge"
)

func TestRunsThatAskTogetherShareOneBuild(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t)
		slow := recipe(func(folder string) error {
			time.Sleep(time.Minute)
			return install(folder)
		})
		first := newUser(t, s)
		var building sync.WaitGroup
		building.Go(func() { first.gets(slow, 1, saysBuilding) })
		synctest.Wait()
		if IsReady(t.Context(), s, Environments, testKey) {
			t.Error("it is ready while it is being built")
		}
		folder := newUser(t, s).gets(slow, 1, saysWaiting)
		building.Wait()

		newUser(t, s).gets(slow, 1)
		if !IsReady(t.Context(), s, Environments, testKey) {
			t.Error("it is not ready after its build")
		}
		if info, err := os.Stat(folder); err != nil || info.Mode().Perm() != 0o555 {
			t.Errorf("the shared folder is %v, %v", info, err)
		}
	})
}

func TestAFailedBuildIsRemovedAndNeverMended(t *testing.T) {
	u := newUser(t, newStore(t))
	// This error must not pass for a claim that another builder has won.
	if _, err := u.Get(t.Context(), recipe(func(string) error { return fs.ErrExist })); !errors.Is(err, fs.ErrExist) {
		t.Errorf("the build's error comes back as %v", err)
	}
	if _, err := os.Stat(u.Path(generationOf(testEntry, 1))); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the failed build's folder gives %v", err)
	}
	u.gets(recipe(install), 2, saysBuilding)
}

func TestABuilderThatDiedOnThisHostIsNotWaitedFor(t *testing.T) {
	u := newUser(t, newStore(t))
	dead := self()
	dead.Process.Started++
	testenv.Must(t, store.CreateJSON(t.Context(), u.Store, testEntry+"/1.claim", dead))
	u.gets(recipe(install), 2, saysBuilding)
}

func TestABuilderElsewhereIsWaitedForUntilItFallsSilent(t *testing.T) {
	longAgo := time.Now().Add(-2 * silenceLimit)
	synctest.Test(t, func(t *testing.T) {
		u := newUser(t, newStore(t))
		claim := testEntry + "/1.claim"
		testenv.Must(t, store.CreateJSON(t.Context(), u.Store, claim, Holder{Host: "elsewhere"}))

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := u.Get(ctx, recipe(install)); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("while the builder lives, Get gives %v", err)
		}

		var waiting sync.WaitGroup
		waiting.Go(func() { u.gets(recipe(install), 2, saysWaiting, saysBuilding) })
		synctest.Wait()
		testenv.Must(t, os.Chtimes(u.Path(claim), longAgo, longAgo))
		waiting.Wait()
	})
}

func TestAGenerationThatHasChangedIsBuiltAnew(t *testing.T) {
	later := time.Now().Add(time.Hour)
	for name, spoil := range map[string]func(file string) error{
		"purged":   os.Remove,
		"added to": func(file string) error { return os.WriteFile(file+"3", nil, 0o644) },
		"written":  func(file string) error { return os.Chtimes(file, later, later) },
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t, newStore(t))
			folder := u.gets(recipe(install), 1, saysBuilding)
			testenv.Must(t, os.Chmod(folder, 0o755))
			testenv.Must(t, os.Mkdir(folder+"/__pycache__", 0o755))
			u.gets(recipe(install), 1)

			testenv.Must(t, spoil(folder+"/python"))
			u.gets(recipe(install), 2, saysSpoiled, saysBuilding)
		})
	}
}

func TestAnEntryIsUnusedOnceAllItsRunsAreGone(t *testing.T) {
	s := newStore(t)
	first := newUser(t, s)
	second := newUser(t, s)
	first.gets(recipe(install), 1, saysBuilding)
	second.gets(recipe(install), 1)
	testenv.Write(t, string(s), map[string]string{Environments + "/not-an-entry/file": ""})

	testenv.Must(t, os.Remove(first.User))
	if unused, err := Unused(t.Context(), s); err != nil || len(unused) > 0 {
		t.Errorf("with one run left, %q are unused: %v", unused, err)
	}
	testenv.Must(t, os.Remove(second.User))
	if unused, err := Unused(t.Context(), s); err != nil || !slices.Equal(unused, []string{testEntry}) {
		t.Errorf("with no run left, %q are unused: %v", unused, err)
	}

	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if !isUsed(cancelled, s, testEntry) {
		t.Error("an entry whose users cannot be listed passes for unused")
	}
}

func TestARunThatComesWhileAnEntryIsDeletedBuildsItsOwn(t *testing.T) {
	s := newStore(t)
	first := newUser(t, s)
	first.gets(recipe(install), 1, saysBuilding)
	if retired, err := Retire(t.Context(), s, testEntry); retired != "" || err != nil {
		t.Fatalf("an entry in use is retired as %q, %v", retired, err)
	}

	testenv.Must(t, os.Remove(first.User))
	retired, err := Retire(t.Context(), s, testEntry)
	testenv.Must(t, err)
	folder := newUser(t, s).gets(recipe(install), 1, saysBuilding)
	if unused, err := Unused(t.Context(), s); err != nil || !slices.Equal(unused, []string{retired}) {
		t.Errorf("%q are unused, and only %s should be: %v", unused, retired, err)
	}

	testenv.Must(t, s.Delete(t.Context(), retired))
	if !IsWhole(folder) {
		t.Error("the new run's entry has gone with the old")
	}
}
