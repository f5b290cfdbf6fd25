//go:build linux

package gcs_test

import (
	"bytes"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/cloud/google"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/gcs"
	"github.com/sortie/sortie/internal/store/journal"
	"github.com/sortie/sortie/internal/store/storetest"
	"github.com/sortie/sortie/test/fakegoogle"
	"github.com/sortie/sortie/test/testenv"
)

func open(t *testing.T) (*gcs.Store, *fakegoogle.Cloud) {
	cloud := fakegoogle.Start(t)
	project := &google.Project{ID: fakegoogle.Project, Client: google.Connect(cloud.URL, fakegoogle.Credentials())}
	s := gcs.Open(project, "gs://bucket/root")
	testenv.Must(t, s.Ensure(t.Context(), fakegoogle.Region, true))
	return s, cloud
}

func TestConformance(t *testing.T) {
	storetest.Run(t, func(t *testing.T) store.Store {
		s, _ := open(t)
		return s
	})
}

// spoil gives the fault to every nth call of a method.
func spoil(cloud *fakegoogle.Cloud, method string, n int, fault fakegoogle.Fault) {
	calls := 0
	cloud.Set(func(s *fakegoogle.Settings) {
		s.Intercept = func(id, _ string) fakegoogle.Fault {
			if id != method {
				return fakegoogle.NoFault
			}
			calls++
			return map[bool]fakegoogle.Fault{true: fault}[calls%n == 1]
		}
	})
}

func TestClaimWhoseReplyIsLostIsStillWon(t *testing.T) {
	s, cloud := open(t)
	spoil(cloud, "storage.objects.insert", 100, fakegoogle.LoseReply)
	testenv.Must(t, s.Create(t.Context(), "claim", []byte("mine")))
}

func TestLargeValueGoesInPartsAndLeavesNone(t *testing.T) {
	s, cloud := open(t)
	data := make([]byte, 70<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	spoil(cloud, "storage.objects.insert", 5, 503)
	testenv.Must(t, s.Put(t.Context(), "large", store.Bytes(data)))
	if left := cloud.Objects(""); len(left) != 1 {
		t.Errorf("%d objects are left", len(left))
	}
	spoil(cloud, "storage.objects.get", 4, fakegoogle.LoseReply)
	if got, err := store.Read(t.Context(), s, "large"); err != nil || !bytes.Equal(got, data) {
		t.Errorf("got %d bytes, %v", len(got), err)
	}
}

func TestJournalIsReadFromAnyOffset(t *testing.T) {
	s, cloud := open(t)
	spoil(cloud, "storage.objects.insert", 3, fakegoogle.LoseReply)
	w, err := journal.NewWriter(s, "logs/a", t.TempDir())
	testenv.Must(t, err)
	var want string
	for i := range 6 {
		piece := strings.Repeat(string(rune('a'+i)), i+1)
		_, err := w.Write([]byte(piece))
		testenv.Must(t, err)
		testenv.Must(t, w.Flush())
		want += piece
	}
	testenv.Must(t, w.Close())
	for off := range len(want) + 2 {
		got, err := journal.Read(t.Context(), s, "logs/a", int64(off), 7)
		if want := want[min(off, len(want)):min(off+7, len(want))]; err != nil || string(got) != want {
			t.Errorf("from %d it reads %q, %v; want %q", off, got, err, want)
		}
	}
	if got := journal.Tail(t.Context(), s, "logs/a", 7); got != "effffff" {
		t.Errorf("its tail is %q", got)
	}
}
