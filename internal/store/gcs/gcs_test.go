//go:build linux

package gcs_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/sortie/sortie/internal/cloud/google"
	"github.com/sortie/sortie/internal/cloud/google/api"
	"github.com/sortie/sortie/internal/lib/trace"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/gcs"
	"github.com/sortie/sortie/internal/store/journal"
	"github.com/sortie/sortie/internal/store/storetest"
	"github.com/sortie/sortie/test/fakegoogle"
	"github.com/sortie/sortie/test/testenv"
)

// A scene is a store in a simulator, whose answers a test can spoil on their way.
type scene struct {
	*gcs.Store
	cloud *fakegoogle.Cloud
	ctx   context.Context
	// onAnswer, if set, may change an answer.
	onAnswer func(*http.Request, *http.Response)
}

func (s *scene) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := s.cloud.RoundTrip(request)
	if err == nil && s.onAnswer != nil {
		s.onAnswer(request, response)
	}
	return response, err
}

// newScene returns one whose bucket is yet to be made.
func newScene(t *testing.T) *scene {
	s := &scene{cloud: fakegoogle.StartInMemory(t), ctx: t.Context()}
	client := google.ConnectThrough(s, s.cloud.URL, fakegoogle.Credentials())
	s.Store = gcs.Open(&google.Project{ID: fakegoogle.Project, Client: client}, "gs://bucket/root")
	return s
}

func play(t *testing.T, test func(t *testing.T, s *scene)) {
	synctest.Test(t, func(t *testing.T) {
		s := newScene(t)
		s.cloud.AddBucket("bucket", fakegoogle.Number, nil)
		test(t, s)
	})
}

// spoil gives a fault to the first call of a method, and then to every nth.
func (s *scene) spoil(method string, n int, fault fakegoogle.Fault) {
	calls := 0
	s.cloud.Set(func(c *fakegoogle.Settings) {
		c.Intercept = func(id, _ string) fakegoogle.Fault {
			if id != method {
				return fakegoogle.NoFault
			}
			calls++
			if calls%n != 1 {
				return fakegoogle.NoFault
			}
			return fault
		}
	})
}

// With the tag e2e this meets fake-gcs-server.
func TestConformance(t *testing.T) {
	storetest.Run(t, func(t *testing.T) store.Store {
		cloud := fakegoogle.Start(t)
		cloud.AddBucket("bucket", fakegoogle.Number, nil)
		client := google.Connect(cloud.URL, fakegoogle.Credentials())
		return gcs.Open(&google.Project{ID: fakegoogle.Project, Client: client}, "gs://bucket/root")
	})
}

func TestClaimWhoseReplyIsLostIsStillWon(t *testing.T) {
	play(t, func(t *testing.T, s *scene) {
		s.spoil("storage.objects.insert", 100, fakegoogle.LoseReply)
		testenv.Must(t, s.Create(s.ctx, "claim", []byte("mine")))
		if err := s.Create(s.ctx, "claim", []byte("mine")); !errors.Is(err, fs.ErrExist) {
			t.Errorf("a second claim gives %v", err)
		}
	})
}

func TestLargeValueGoesInPartsAndLeavesNone(t *testing.T) {
	play(t, func(t *testing.T, s *scene) {
		// The period is a prime, so a chunk that is out of place shows.
		data := bytes.Repeat([]byte("0123456789abc"), 5<<20)
		s.spoil("storage.objects.insert", 5, http.StatusServiceUnavailable)
		testenv.Must(t, s.Put(s.ctx, "large", store.Bytes(data)))
		if left := s.cloud.Objects(""); len(left) != 1 {
			t.Errorf("%d objects are left", len(left))
		}

		s.spoil("storage.objects.get", 4, fakegoogle.LoseReply)
		if got, err := store.Read(s.ctx, s, "large"); err != nil || !bytes.Equal(got, data) {
			t.Errorf("got %d bytes, %v", len(got), err)
		}
	})
}

// A changing file has other content each time that it is read from its start, until it settles.
type changing struct {
	reads, settlesAt int
}

func (c *changing) ReadAt(p []byte, _ int64) (int, error) {
	c.reads++
	return copy(p, strconv.Itoa(min(c.reads, c.settlesAt))), nil
}

func TestFileThatChangesIsNeverStoredTorn(t *testing.T) {
	play(t, func(t *testing.T, s *scene) {
		testenv.Must(t, s.Put(s.ctx, "file", io.NewSectionReader(&changing{settlesAt: 3}, 0, 1)))
		if err := s.Put(s.ctx, "file", io.NewSectionReader(&changing{settlesAt: 9}, 0, 1)); err == nil {
			t.Error("a file that never settles is stored")
		}
		if got, err := store.Read(s.ctx, s, "file"); string(got) != "3" || err != nil {
			t.Errorf("it holds %q, %v", got, err)
		}
	})
}

// breakAfter has a body fail once it has given n bytes, unless it ends by then.
func breakAfter(response *http.Response, n int64) {
	if response.StatusCode < http.StatusBadRequest && response.ContentLength > n {
		broken := iotest.ErrReader(syscall.ECONNRESET)
		response.Body = io.NopCloser(io.MultiReader(io.LimitReader(response.Body, n), broken))
	}
}

func TestDownload(t *testing.T) {
	const value = "0123456789"
	for want, spoil := range map[string]func(*scene, *http.Response){
		value + " <nil>":            func(_ *scene, r *http.Response) { breakAfter(r, 1) },
		" connection reset by peer": func(_ *scene, r *http.Response) { breakAfter(r, 0) },
		"0123456780 gs://bucket/root/key was damaged on its way here": func(_ *scene, r *http.Response) {
			r.Body = io.NopCloser(strings.NewReader("0123456780"))
		},
		"012 gs://bucket/root/key was replaced while it was read": func(s *scene, r *http.Response) {
			s.cloud.AddBucket("bucket", fakegoogle.Number, map[string]string{"root/key": "another"})
			breakAfter(r, 3)
		},
	} {
		play(t, func(t *testing.T, s *scene) {
			testenv.Must(t, s.Put(s.ctx, "key", store.Bytes([]byte(value))))
			s.onAnswer = func(_ *http.Request, r *http.Response) { spoil(s, r) }
			data, err := store.Read(s.ctx, s, "key")
			if got := fmt.Sprintf("%s %v", data, err); got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}

// It is not in a bubble: the writer holds a mutex while it pauses, which would stop the bubble's clock.
func TestJournalIsReadFromAnyOffset(t *testing.T) {
	s := newScene(t)
	s.cloud.AddBucket("bucket", fakegoogle.Number, nil)
	s.spoil("storage.objects.insert", 3, fakegoogle.LoseReply)
	w, err := journal.NewWriter(s.Store, "logs/a", t.TempDir())
	testenv.Must(t, err)
	pieces := []string{"a", "bb", "ccc", "dddd", "eeeee", "ffffff"}
	for _, piece := range pieces {
		_, err := w.Write([]byte(piece))
		testenv.Must(t, err)
		testenv.Must(t, w.Flush())
	}
	testenv.Must(t, w.Close())

	whole := strings.Join(pieces, "")
	for off := range len(whole) + 2 {
		want := whole[min(off, len(whole)):min(off+7, len(whole))]
		got, err := journal.Read(s.ctx, s.Store, "logs/a", int64(off), 7)
		if err != nil || string(got) != want {
			t.Errorf("from %d it reads %q, %v; want %q", off, got, err, want)
		}
	}
	if got := journal.Tail(s.ctx, s.Store, "logs/a", 7); got != "effffff" {
		t.Errorf("its tail is %q", got)
	}
}

func TestBucketThatIsYetToBeMadeIsEmpty(t *testing.T) {
	s := newScene(t)
	if entries, err := store.Entries(s.ctx, s, "runs"); entries != nil || err != nil {
		t.Errorf("it lists %v, %v", entries, err)
	}
	for entry, err := range s.Walk(s.ctx, "runs", "") {
		t.Errorf("it walks %v, %v", entry, err)
	}
	testenv.Must(t, s.Delete(s.ctx, "runs"))
}

func TestCopyWithinAProjectDownloadsNothing(t *testing.T) {
	play(t, func(t *testing.T, s *scene) {
		testenv.Must(t, s.Put(s.ctx, "a/from", store.Bytes([]byte("value"))))
		testenv.Must(t, store.Copy(s.ctx, s.Store, "b/to", s.vault(), "a/from"))
		got := s.cloud.Objects("")["bucket/root/b/to"]
		if string(got) != "value" || slices.Contains(s.cloud.Calls(), "storage.objects.get") {
			t.Errorf("the copy holds %q, after %v", got, s.cloud.Calls())
		}
	})
}

func (s *scene) vault() gcs.Vault {
	return gcs.Vault{Store: s.Store, IsSecret: func(key string) bool { return path.Base(key) == "secrets" }}
}

var loan = gcs.Loan{Account: fakegoogle.JobAccount, Region: fakegoogle.Region, Life: time.Hour}

func TestSecretStaysOutOfTheBucketAndTheTrace(t *testing.T) {
	play(t, func(t *testing.T, s *scene) {
		var log strings.Builder
		trace.Enable(&log)
		defer trace.Disable()
		const value = "hidden"
		if err := s.vault().Put(s.ctx, "runs/a/secrets", store.Bytes([]byte(value))); !errors.Is(err, fs.ErrInvalid) {
			t.Errorf("a Put of a secret gives %v", err)
		}
		for range 2 {
			testenv.Must(t, s.vault().Lend(s.ctx, "runs/a/secrets", []byte(value), loan))
		}
		if got, err := store.Read(s.ctx, s.vault(), "runs/a/secrets"); string(got) != value || err != nil {
			t.Errorf("it reads %q, %v", got, err)
		}
		testenv.Must(t, s.vault().Put(s.ctx, "large", store.Bytes(make([]byte, api.ChunkSize))))

		seen := log.String() + string(s.cloud.Objects("")["bucket/root/runs/a/secrets"])
		for _, unwanted := range []string{value, base64.StdEncoding.EncodeToString([]byte(value)), fakegoogle.User, "session-"} {
			if strings.Contains(seen, unwanted) {
				t.Errorf("%q is in\n%s", unwanted, seen)
			}
		}
		if want := "msg=store call=put root=gs://bucket/root key=large took="; !strings.Contains(seen, want) {
			t.Errorf("%q is not in\n%s", want, seen)
		}
	})
}

func TestSecretGoesWithItsFolderAndNoOtherDoes(t *testing.T) {
	play(t, func(t *testing.T, s *scene) {
		const other = "projects/lab/secrets/sortie-b"
		for _, key := range []string{"runs/a/secrets", "runs/b/secrets"} {
			testenv.Must(t, s.vault().Lend(s.ctx, key, []byte("value"), loan))
		}
		testenv.Must(t, store.PutJSON(s.ctx, s.Store, "runs/c/secrets", map[string]string{"name": other}))

		for _, key := range []string{"runs/a", "runs/a", "runs/c"} {
			testenv.Must(t, s.vault().Delete(s.ctx, key))
		}
		if left := s.cloud.Exist(); !slices.Equal(left, []string{other}) {
			t.Errorf("%v are left", left)
		}
	})
}
