package storetest

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/internal/store/mem"
	"github.com/sortie/sortie/test/testenv"
)

func TestAWrappedStoreWithNoFaultConforms(t *testing.T) {
	Run(t, func(*testing.T) store.Store { return Faulty(&mem.Store{}, &Injector{}) })
}

func TestWhatEachFaultDoesToThreeWrites(t *testing.T) {
	for fault, want := range map[Fault]struct{ failed, stored string }{
		FailBefore: {failed: "[b]", stored: "a:0 c:0"},
		LoseReply:  {failed: "[b]", stored: "a:0 b:0 c:0"},
		Crash:      {failed: "[b c]", stored: "a:0"},
	} {
		inner := &mem.Store{}
		in := &Injector{At: 2, Fault: fault}
		s := Faulty(inner, in)
		var failed []string
		for _, name := range []string{"a", "b", "c"} {
			if err := s.Create(t.Context(), "d/"+name, nil); errors.Is(err, ErrInjected) {
				failed = append(failed, name)
			}
		}

		if fmt.Sprint(failed) != want.failed {
			t.Errorf("%s fails %v, want %s", fault, failed, want.failed)
		}
		if call, ok := in.Struck(); !ok || call.String() != "Store.Create d/b" {
			t.Errorf("%s has struck %q", fault, call)
		}
		lists(t, inner, "d", want.stored)
	}
}

func TestAListingWhoseReplyIsLostStopsHalfway(t *testing.T) {
	inner := &mem.Store{}
	put(t, inner, "d/a", "")
	put(t, inner, "d/b", "")
	bucket := Faulty(inner, &Injector{At: 1, Fault: LoseReply}).(store.Bucket)

	var got []string
	for entry, err := range bucket.Walk(t.Context(), "d", "") {
		got = append(got, fmt.Sprintf("%s/%v", entry.Name, err))
	}
	if want := []string{"a/<nil>", "/" + ErrInjected.Error()}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAWrappedFolderStillAppends(t *testing.T) {
	in := &Injector{}
	inner := dir.Store(t.TempDir())
	appender := Faulty(inner, in).(store.Appender)
	testenv.Must(t, appender.Append(t.Context(), "log", 0, []byte("line")))

	holds(t, inner, "log", 0, "line")
	if got := fmt.Sprint(in.Calls()); got != "[Appender.Append log]" {
		t.Errorf("the calls are %s", got)
	}
}
