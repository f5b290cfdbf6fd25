package dir

import (
	"errors"
	"io/fs"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/lib/trace"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/storetest"
	"github.com/sortie/sortie/test/testenv"
)

func TestConformance(t *testing.T) {
	storetest.Run(t, func(t *testing.T) store.Store { return Store(t.TempDir()) })
}

func TestAppendMayBeRepeatedAndTailReadsTheEnd(t *testing.T) {
	s := Store(t.TempDir())
	testenv.Must(t, s.Append(t.Context(), "logs/a", 0, []byte("one ")))
	for range 2 {
		testenv.Must(t, s.Append(t.Context(), "logs/a", 4, []byte("two")))
	}
	for n, want := range map[int64]string{3: "two", 100: "one two"} {
		if got := s.Tail("logs/a", n); got != want {
			t.Errorf("the last %d bytes are %q, want %q", n, got, want)
		}
	}
	if err := s.Append(t.Context(), "logs/removed", 4, []byte("two")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("going on with a value that has been removed gives %v", err)
	}
	if got := s.Tail("logs/removed", 3); got != "" {
		t.Errorf("a missing value ends with %q", got)
	}
}

func TestNothingLiesBelowAValue(t *testing.T) {
	s := Store(testenv.Dir(t, map[string]string{"value": "kept"}))
	if entries, err := store.Entries(t.Context(), s, "value"); err != nil || len(entries) > 0 {
		t.Errorf("it lists %v, %v", entries, err)
	}
	testenv.Must(t, s.Delete(t.Context(), "value/below"))
	if got, err := store.Read(t.Context(), s, "value"); string(got) != "kept" {
		t.Errorf("the value is %q, %v", got, err)
	}
}

func TestDeleteRemovesReadOnlyFolders(t *testing.T) {
	s := Store(testenv.Dir(t, map[string]string{"run/sealed/file": ""}))
	testenv.Must(t, os.Chmod(s.Path("run/sealed"), 0o555))
	testenv.Must(t, s.Delete(t.Context(), "run"))
	if left, err := os.ReadDir(string(s)); err != nil || len(left) > 0 {
		t.Errorf("it has left %v, %v", left, err)
	}
}

// logLine matches a line of the debug log: its call, its key, and any answer or error.
var logLine = regexp.MustCompile(`(?m)^.* msg=store call=(\w+) root=.* key=(\S+)( answer=\w+)? took=\S+( error)?.*\n`)

func TestEachCallIsLoggedOnceWithoutItsContent(t *testing.T) {
	s := Store(t.TempDir())
	content := []byte("hunter2")
	var log strings.Builder
	trace.Enable(&log)
	defer trace.Disable()

	testenv.Must(t, s.Put(t.Context(), "d/a", store.Bytes(content)))
	testenv.Must(t, s.Create(t.Context(), "d/b", content))
	testenv.Must(t, s.Append(t.Context(), "d/c", 0, content))
	_, err := store.Read(t.Context(), s, "d/a")
	testenv.Must(t, err)
	s.Tail("d/c", 100)
	_, err = store.Entries(t.Context(), s, "d")
	testenv.Must(t, err)
	testenv.Must(t, s.Delete(t.Context(), "d"))

	got := logLine.ReplaceAllString(log.String(), "$1 $2$3$4; ")
	if want := "Put d/a; Create d/b; Append d/c; Get d/a; Tail d/c; List d; Delete d; "; got != want {
		t.Errorf("the log has %q, want %q", got, want)
	}
	if strings.Contains(log.String(), string(content)) {
		t.Errorf("the log has a value's content:\n%s", log.String())
	}
}

func TestTheLogTellsAnOrdinaryAnswerFromAFailure(t *testing.T) {
	s := Store(testenv.Dir(t, map[string]string{"claim": ""}))
	var log strings.Builder
	trace.Enable(&log)
	defer trace.Disable()

	// Other tests check what these calls return.
	_, _ = s.Get(t.Context(), "absent", 0)
	s.Tail("absent", 1)
	_ = s.Create(t.Context(), "claim", nil)
	_ = s.Append(t.Context(), "absent", 4, []byte("more"))
	_, _ = s.Get(t.Context(), "a//b", 0)

	got := logLine.ReplaceAllString(log.String(), "$1 $2$3$4; ")
	want := "Get absent answer=missing; Tail absent answer=missing; Create claim answer=taken; " +
		"Append absent error; Get a//b error; "
	if got != want {
		t.Errorf("the log has %q, want %q", got, want)
	}
}

func TestTheLogAllocatesNothingWhileItIsOff(t *testing.T) {
	s := Store(t.TempDir())
	key := strings.Repeat("k", 40)
	if allocations := testing.AllocsPerRun(100, func() { store.EndRead(s.begin("Get", key), fs.ErrNotExist) }); allocations > 0 {
		t.Errorf("a call makes %g allocations", allocations)
	}
}
