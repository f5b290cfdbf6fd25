//go:build linux

package all

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/sortie/sortie/internal/cloud/google"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/internal/store/objects"
	"github.com/sortie/sortie/test/fakegoogle"
	"github.com/sortie/sortie/test/testenv"
)

func TestPathIsAFolder(t *testing.T) {
	if got := Open("/runs", Access{}); got != dir.Store("/runs") {
		t.Errorf("it opens %#v", got)
	}
}

func TestBucketIsReachedThroughTheTargetsEndpoint(t *testing.T) {
	ctx := t.Context()
	cloud := fakegoogle.Start(t)
	cloud.AddBucket("data", fakegoogle.Number, nil)
	access := Access{
		Options:  google.Settings{Project: fakegoogle.Project, Endpoint: cloud.URL}.Into(nil),
		Env:      fakegoogle.Credentials(),
		IsSecret: func(key string) bool { return key == "secrets" },
	}
	const url = "gs://data/set/one.csv"
	if err := CheckInput(ctx, url, access); !problem.Has(err, problem.FileNotFound) {
		t.Errorf("an input that is not there gives %v", err)
	}

	bucket := Open("gs://data/set", access)
	if err := bucket.Put(ctx, "secrets", store.Bytes(nil)); !errors.Is(err, fs.ErrInvalid) {
		t.Errorf("a secret for the bucket gives %v", err)
	}
	write := func(content string) *objects.Folder {
		testenv.Must(t, bucket.Put(ctx, "one.csv", store.Bytes([]byte(content))))
		listed, err := ListInput(ctx, url, access)
		testenv.Must(t, err)
		return listed
	}
	before := write("old")
	after := write("new")
	if slices.Equal(before.Stamp, after.Stamp) {
		t.Errorf("the stamp %v has outlasted a change", after.Stamp)
	}

	into := t.TempDir()
	testenv.Must(t, after.Download(ctx, into))
	if got, err := os.ReadFile(filepath.Join(into, after.File)); string(got) != "new" || err != nil {
		t.Errorf("%s holds %q, %v", after.File, got, err)
	}
}
