package cache

import (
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
