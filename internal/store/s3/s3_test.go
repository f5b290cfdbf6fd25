package s3_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/sortie/sortie/internal/cloud/aws"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/s3"
	"github.com/sortie/sortie/internal/store/storetest"
	"github.com/sortie/sortie/test/fakes3"
	"github.com/sortie/sortie/test/testenv"
)

// A scene is a store on a server in memory.
type scene struct {
	*s3.Store
	server *fakes3.Server
	client *aws.Client
}

func newScene() scene {
	server := fakes3.New()
	client := aws.ConnectThrough(server, fakes3.Env("http://s3.test"))
	isSecret := func(key string) bool { return key == "secrets" }
	return scene{Store: s3.Open(client, "s3://bucket/root", isSecret), server: server, client: client}
}

// play runs a test in which pauses take no time.
func play(t *testing.T, test func(t *testing.T, s scene)) {
	synctest.Test(t, func(t *testing.T) { test(t, newScene()) })
}

// A fault answers a call, in place of the server or after it.
type fault func(serve func() *http.Response) (*http.Response, error)

func loseAnswer(serve func() *http.Response) (*http.Response, error) {
	_ = serve().Body.Close()
	return nil, fakes3.ErrLost
}

func refuseWith(status int, code string) fault {
	return func(func() *http.Response) (*http.Response, error) { return fakes3.Refusal(status, code), nil }
}

// cutAfter breaks the connection after some bytes of the answer.
func cutAfter(size int64) fault {
	return func(serve func() *http.Response) (*http.Response, error) {
		response := serve()
		if response.ContentLength < 0 || response.ContentLength > size {
			response.Body = io.NopCloser(io.MultiReader(io.LimitReader(response.Body, size), iotest.ErrReader(fakes3.ErrLost)))
		}
		return response, nil
	}
}

// spoil gives a fault to the next calls that have a method, and some text in their addresses.
func (s scene) spoil(method, text string, times int32, f fault) {
	var seen atomic.Int32
	s.server.Intercept = func(r *http.Request, serve func() *http.Response) (*http.Response, error) {
		if r.Method == method && strings.Contains(r.URL.String(), text) && seen.Add(1) <= times {
			return f(serve)
		}
		return serve(), nil
	}
}

func put(t *testing.T, s store.Store, key, value string) {
	t.Helper()
	testenv.Must(t, s.Put(t.Context(), key, store.Bytes([]byte(value))))
}

func holds(t *testing.T, s store.Store, key, want string) {
	t.Helper()
	got, err := store.Read(t.Context(), s, key)
	if err != nil || string(got) != want {
		t.Errorf("%s holds %.60q, %v; want %.60q", key, got, err, want)
	}
}

func walk(t *testing.T, s store.Bucket, dir, from string) string {
	t.Helper()
	var names []string
	for entry, err := range s.Walk(t.Context(), dir, from) {
		testenv.Must(t, err)
		names = append(names, entry.Name)
	}
	return strings.Join(names, " ")
}

func wantProblem(t *testing.T, err error, id, text string) {
	t.Helper()
	if !problem.Has(err, id) || !strings.Contains(err.Error(), text) || problem.First(err).Fix == "" {
		t.Errorf("got %+v, want %s with %q and a fix", problem.From(err), id, text)
	}
}

func TestConformance(t *testing.T) {
	storetest.Run(t, func(*testing.T) store.Store {
		s := newScene()
		s.server.PageSize = 2
		return s.Store
	})
}

func TestClaimWhoseAnswerIsLostIsStillWon(t *testing.T) {
	play(t, func(t *testing.T, s scene) {
		s.spoil(http.MethodPut, "", 2, loseAnswer)
		testenv.Must(t, s.Create(t.Context(), "claim", []byte("same")))

		s.spoil(http.MethodPut, "", 2, loseAnswer)
		if err := s.Create(t.Context(), "claim", []byte("same")); !errors.Is(err, fs.ErrExist) {
			t.Errorf("a second claim gives %v", err)
		}
	})
}

func TestPassingFaultsAreOutlasted(t *testing.T) {
	for name, f := range map[string]fault{
		"slow down":   refuseWith(http.StatusServiceUnavailable, "SlowDown"),
		"too many":    refuseWith(http.StatusTooManyRequests, ""),
		"race":        refuseWith(http.StatusConflict, "ConditionalRequestConflict"),
		"lost answer": loseAnswer,
		"cut answer":  cutAfter(0),
	} {
		for _, method := range []string{http.MethodPut, http.MethodGet, http.MethodDelete} {
			t.Run(name+" "+method, func(t *testing.T) {
				play(t, func(t *testing.T, s scene) {
					s.spoil(method, "", 3, f)
					testenv.Must(t, s.Create(t.Context(), "dir/a", []byte("value")))
					testenv.Equal(t, "the folder", walk(t, s, "dir", ""), "a")
					testenv.Must(t, s.Delete(t.Context(), "dir"))
					testenv.Equal(t, "objects left", len(s.server.Names()), 0)
				})
			})
		}
	}
}

func TestRefusalsSayWhatToDoAndNeverPassForAMissingKey(t *testing.T) {
	for _, c := range []struct {
		status   int
		code, id string
	}{
		{http.StatusNotFound, "NoSuchBucket", problem.FileNotFound},
		{http.StatusForbidden, "AccessDenied", problem.BucketAccessDenied},
		{http.StatusForbidden, "InvalidAccessKeyId", problem.NoCredentials},
		{http.StatusBadRequest, "ExpiredToken", problem.NoCredentials},
		{http.StatusForbidden, "RequestTimeTooSkewed", problem.CloudRequestInvalid},
		{http.StatusInternalServerError, "InternalError", problem.CloudUnavailable},
	} {
		play(t, func(t *testing.T, s scene) {
			s.spoil(http.MethodGet, "", 100, refuseWith(c.status, c.code))
			_, err := s.Get(t.Context(), "key", 0)
			wantProblem(t, err, c.id, "cannot read s3://bucket/root/key on s3.test: "+c.code)
			if errors.Is(err, fs.ErrNotExist) {
				t.Errorf("%s passes for a missing key", c.code)
			}
		})
	}
}

func TestWebPageIsNoEmptyListing(t *testing.T) {
	s := newScene()
	s.spoil(http.MethodGet, "", 1, func(func() *http.Response) (*http.Response, error) {
		return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader("<html></html>"))}, nil
	})
	_, err := store.Entries(t.Context(), s, "dir")
	wantProblem(t, err, problem.CloudRequestInvalid, "not one of S3's")
}

func TestWalkStartsAtItsKeyAndCrossesPages(t *testing.T) {
	s := newScene()
	s.server.PageSize = 2
	for _, key := range []string{"d/08", "d/10", "d/11", "d/12/a b+c", "d/20", "d/é", "dd/30"} {
		put(t, s, key, "")
	}
	s.server.Set("root/d/12/", "")
	for from, want := range map[string]string{
		"":   "08 10 11 12/a b+c 20 é",
		"11": "11 12/a b+c 20 é",
		"13": "20 é",
		"2":  "20 é",
		"é":  "é",
	} {
		testenv.Equal(t, "from "+from, walk(t, s, "d", from), want)
	}
}

func TestDownloadGoesOnAfterABreakButNotWithAnotherVersion(t *testing.T) {
	play(t, func(t *testing.T, s scene) {
		put(t, s, "key", "0123456789")
		s.spoil(http.MethodGet, "", 100, cutAfter(3))
		holds(t, s, "key", "0123456789")

		for _, replacement := range []string{"abcdefghij", "a"} {
			put(t, s, "key", "0123456789")
			r, err := s.Get(t.Context(), "key", 0)
			testenv.Must(t, err)
			put(t, s, "key", replacement)
			_, err = io.ReadAll(r)
			wantProblem(t, err, problem.FileChanging, "was replaced")
		}
	})
}

func TestServerThatIgnoresARangeStillGivesTheRest(t *testing.T) {
	s := newScene()
	put(t, s, "key", "0123456789")
	s.server.Intercept = func(r *http.Request, serve func() *http.Response) (*http.Response, error) {
		r.Header.Del("Range")
		return serve(), nil
	}
	r, err := s.Get(t.Context(), "key", 7)
	testenv.Must(t, err)
	got, err := io.ReadAll(r)
	testenv.Must(t, err)
	testenv.Equal(t, "from 7", string(got), "789")
}

func TestSecretIsRefused(t *testing.T) {
	if err := newScene().Put(t.Context(), "secrets", store.Bytes(nil)); !errors.Is(err, fs.ErrInvalid) {
		t.Errorf("a secret for the bucket gives %v", err)
	}
}

const alphabet = "abcdefghijklmnopqrstuvwxyz"

func (s scene) wantOnly(t *testing.T, names string) {
	t.Helper()
	testenv.Equal(t, "objects", strings.Join(s.server.Names(), " "), names)
	testenv.Equal(t, "uploads under way", s.server.Uploads(), 0)
}

func TestLargeValueArrivesWholeWhateverIsLost(t *testing.T) {
	for name, spoil := range map[string]func(s scene){
		"nothing":                   func(scene) {},
		"answers to parts":          func(s scene) { s.spoil(http.MethodPut, "partNumber", 5, loseAnswer) },
		"the answer to the end":     func(s scene) { s.spoil(http.MethodPost, "uploadId", 1, loseAnswer) },
		"a failure within a 200":    func(s scene) { s.spoil(http.MethodPost, "uploadId", 1, refuseWith(200, "InternalError")) },
		"a part damaged on its way": func(s scene) { s.spoil(http.MethodPut, "partNumber", 1, refuseWith(400, "BadDigest")) },
	} {
		t.Run(name, func(t *testing.T) {
			play(t, func(t *testing.T, s scene) {
				s.SetPartSize(100)
				spoil(s)
				put(t, s, "large", strings.Repeat(alphabet, 40))
				holds(t, s, "large", strings.Repeat(alphabet, 40))
				s.wantOnly(t, "root/large")
			})
		})
	}
}

func TestFailedUploadKeepsTheOldValueAndLeavesNoParts(t *testing.T) {
	play(t, func(t *testing.T, s scene) {
		s.SetPartSize(100)
		put(t, s, "key", "old")
		large := strings.Repeat(alphabet, 10)
		if err := s.Put(t.Context(), "key", io.NewSectionReader(strings.NewReader(large), 0, 1000)); err == nil {
			t.Error("a body that ends early is accepted")
		}

		ctx, cancel := context.WithCancel(t.Context())
		s.spoil(http.MethodPut, "partNumber=2", 1, func(serve func() *http.Response) (*http.Response, error) {
			cancel()
			return loseAnswer(serve)
		})
		if err := s.Put(ctx, "key", store.Bytes([]byte(large))); !errors.Is(err, context.Canceled) {
			t.Errorf("a cancelled upload gives %v", err)
		}
		holds(t, s, "key", "old")
		s.wantOnly(t, "root/key")
	})
}

// gc deletes the old folders of store.PartDir, and knows nothing of uploads.
func TestDeletingItsNoteAbortsAnAbandonedUpload(t *testing.T) {
	play(t, func(t *testing.T, s scene) {
		s.SetPartSize(100)
		s.server.Intercept = func(r *http.Request, serve func() *http.Response) (*http.Response, error) {
			if r.URL.Query().Has("uploadId") {
				return nil, fakes3.ErrLost
			}
			return serve(), nil
		}
		wantProblem(t, s.Put(t.Context(), "key", store.Bytes(make([]byte, 200))), problem.CloudUnavailable, "root/key")
		testenv.Equal(t, "abandoned uploads", s.server.Uploads(), 1)

		s.server.Intercept = nil
		folders, err := store.Entries(t.Context(), s, store.PartDir)
		testenv.Must(t, err)
		for _, folder := range folders {
			testenv.Must(t, s.Delete(t.Context(), store.PartDir+"/"+folder.Name))
		}
		s.wantOnly(t, "")
	})
}

func TestCopyNeverLeavesTheServer(t *testing.T) {
	play(t, func(t *testing.T, s scene) {
		s.SetPartSize(100)
		for _, repeats := range []int{1, 10} {
			value := strings.Repeat(alphabet, repeats)
			put(t, s, "from", value)
			s.spoil(http.MethodGet, "", 100, refuseWith(http.StatusForbidden, "AccessDenied"))
			testenv.Must(t, store.Copy(t.Context(), s.Store, "to", s.Store, "from"))
			s.server.Intercept = nil
			holds(t, s, "to", value)
		}
		if err := store.Copy(t.Context(), s.Store, "to", s.Store, "missing"); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("a copy of nothing gives %v", err)
		}
		s.wantOnly(t, "root/from root/to")
	})
}

func TestProbeRefusesAServerWithoutALock(t *testing.T) {
	const refusal = "s3://bucket/root cannot keep runs: its server, s3.test%s, %s"
	play(t, func(t *testing.T, s scene) {
		testenv.Must(t, s.Check(t.Context()))
		testenv.Must(t, s.Probe(t.Context()))

		s.server.Intercept = func(r *http.Request, serve func() *http.Response) (*http.Response, error) {
			r.Header.Del("If-None-Match")
			return serve(), nil
		}
		wantProblem(t, s.Check(t.Context()), problem.BadTarget,
			fmt.Sprintf(refusal, " (fakes3)", "accepts If-None-Match and overwrites"))

		// This one looks for the key, and writes it a moment later.
		s.server.Intercept = func(r *http.Request, serve func() *http.Response) (*http.Response, error) {
			if !slices.Contains(s.server.Names(), strings.TrimPrefix(r.URL.Path, "/bucket/")) {
				r.Header.Del("If-None-Match")
			}
			time.Sleep(time.Millisecond)
			return serve(), nil
		}
		testenv.Must(t, s.Check(t.Context()))
		lostRace := fmt.Sprintf(refusal, " (fakes3)", "did not let exactly one")
		wantProblem(t, s.Probe(t.Context()), problem.BadTarget, lostRace)
		wantProblem(t, s.Check(t.Context()), problem.BadTarget, lostRace)

		s.server.Intercept = nil // It has been mended.
		testenv.Must(t, s.Probe(t.Context()))
		testenv.Must(t, s.Check(t.Context()))

		s.spoil(http.MethodPut, "", 100, refuseWith(http.StatusNotImplemented, "NotImplemented"))
		wantProblem(t, s.Check(t.Context()), problem.BadTarget, fmt.Sprintf(refusal, "", "does not take If-None-Match"))
		s.wantOnly(t, "")

		s.spoil(http.MethodDelete, "", 100, refuseWith(http.StatusForbidden, "AccessDenied"))
		wantProblem(t, s.Check(t.Context()), problem.BucketAccessDenied, "cannot delete")
	})
}
