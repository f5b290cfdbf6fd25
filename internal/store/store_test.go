package store_test

import (
	"context"
	"errors"
	"io/fs"
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/internal/store/mem"
	"github.com/sortie/sortie/test/testenv"
)

func TestDocumentsCarryTheirVersion(t *testing.T) {
	var doc struct{ A int }
	for want, v := range map[string]any{`{"version":1,"A":0}`: doc, `{"version":1}`: struct{}{}, `{"version":2}`: formatTwo{}} {
		if data, err := store.Encode(v); err != nil || string(data) != want+"\n" {
			t.Errorf("got %s, %v; want %s", data, err, want)
		}
	}
	if err := store.Decode("doc", []byte(`{"version":1,"A":2,"added_later":true}`), &doc); err != nil || doc.A != 2 {
		t.Errorf("a new field gives %v", err)
	}
	err := store.Decode("plan.json", []byte(`{"version":3,"A":"changed"}`), &doc)
	if !problem.Has(err, problem.NewerFormat) || !strings.Contains(err.Error(), "plan.json") {
		t.Errorf("a newer version gives %v", err)
	}
}

type formatTwo struct{}

func (formatTwo) FormatVersion() int { return 2 }

func TestDamagedDocumentIsNamed(t *testing.T) {
	for _, data := range []string{"", `{"version":1,"A":`, `{"version":1,"A":"text"}`, `{"version":"one"}`} {
		var doc struct{ A int }
		err := store.Decode("plan.json", []byte(data), &doc)
		if !problem.Has(err, problem.DamagedFile) || !strings.HasPrefix(err.Error(), "plan.json is damaged: ") {
			t.Errorf("%q gives %v", data, err)
		}
	}
}

func TestADocumentIsClaimedOnceAndMayBeReplaced(t *testing.T) {
	type document struct{ A int }
	s := &mem.Store{}
	var got document
	if err := store.GetJSON(t.Context(), s, "doc", &got); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing document gives %v", err)
	}
	testenv.Must(t, store.CreateJSON(t.Context(), s, "doc", document{A: 1}))
	if err := store.CreateJSON(t.Context(), s, "doc", document{A: 2}); !errors.Is(err, fs.ErrExist) {
		t.Errorf("a second claim gives %v", err)
	}
	testenv.Must(t, store.PutJSON(t.Context(), s, "doc", document{A: 3}))
	testenv.Must(t, store.GetJSON(t.Context(), s, "doc", &got))
	if got.A != 3 {
		t.Errorf("it holds %+v", got)
	}
}

func TestExistsTellsAMissingKeyFromAFailure(t *testing.T) {
	s := &mem.Store{}
	testenv.Must(t, s.Create(t.Context(), "empty", nil))
	for key, want := range map[string]bool{"empty": true, "missing": false} {
		if exists, err := store.Exists(t.Context(), s, key); err != nil || exists != want {
			t.Errorf("%s gives %t, %v", key, exists, err)
		}
	}
	if _, err := store.Exists(t.Context(), s, "../empty"); !errors.Is(err, fs.ErrInvalid) {
		t.Errorf("a key that leads out gives %v", err)
	}
}

// A copier gives one answer to every CopyFrom.
type copier struct {
	mem.Store
	answer error
}

func (c *copier) CopyFrom(context.Context, string, store.Store, string) error { return c.answer }

func TestCopyPassesAValueThroughUnlessTheStoreTakesIt(t *testing.T) {
	for _, src := range []store.Store{&mem.Store{}, dir.Store(t.TempDir())} {
		testenv.Must(t, src.Create(t.Context(), "from", []byte("value")))
		unable := &copier{answer: errors.ErrUnsupported}
		testenv.Must(t, store.Copy(t.Context(), unable, "to", src, "from"))
		if got, err := store.Read(t.Context(), unable, "to"); string(got) != "value" {
			t.Errorf("a copy from a %T is %q, %v", src, got, err)
		}

		able := &copier{}
		testenv.Must(t, store.Copy(t.Context(), able, "dir/to", src, "from"))
		if entries, err := store.Entries(t.Context(), able, "dir"); err != nil || len(entries) > 0 {
			t.Errorf("a store that copies by itself was also sent %v, %v", entries, err)
		}
	}
}
