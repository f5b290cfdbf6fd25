package cache

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/test/testenv"
)

func TestHolderOnAnotherHostLivesByItsBeats(t *testing.T) {
	s := dir.Store(t.TempDir())
	testenv.Must(t, store.CreateJSON(t.Context(), s, "claim", Holder{Host: "elsewhere"}))
	testenv.Must(t, os.Chtimes(s.Path("claim"), time.Time{}, time.Now().Add(-2*silenceLimit)))
	// In a bubble, this host's clock is decades behind the filesystem's.
	synctest.Test(t, func(t *testing.T) {
		if _, alive := HolderOf(t.Context(), s, "claim"); alive {
			t.Error("a silent holder is taken for alive")
		}
		beat(s.Path("claim"))
	})
	if holder, alive := HolderOf(t.Context(), s, "claim"); !alive || holder.Host != "elsewhere" {
		t.Errorf("after a beat it is %+v, %v", holder, alive)
	}
	if left, _ := os.ReadDir(string(s)); len(left) != 1 {
		t.Errorf("reading the clock has left %v", left)
	}
}

func TestAHolderBeatsUntilItReleases(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := dir.Store(t.TempDir())
		ctx, cancel := context.WithCancel(t.Context())
		release, err := Hold(ctx, s, "claim")
		testenv.Must(t, err)
		cancel()
		if _, err := Hold(t.Context(), s, "claim"); !errors.Is(err, fs.ErrExist) {
			t.Errorf("a second holder gets %v", err)
		}

		longAgo := time.Unix(1e9, 0)
		testenv.Must(t, os.Chtimes(s.Path("claim"), longAgo, longAgo))
		time.Sleep(beatInterval)
		synctest.Wait()
		if info, err := os.Stat(s.Path("claim")); err != nil || !info.ModTime().After(longAgo) {
			t.Errorf("after the time for a beat, the claim is %v, %v", info, err)
		}

		release()
		if holder, alive := HolderOf(t.Context(), s, "claim"); alive || !holder.Released {
			t.Errorf("after the release it is %+v, %t", holder, alive)
		}
	})
}
