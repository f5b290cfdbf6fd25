//go:build linux

package all

import (
	"errors"
	"io/fs"
	"maps"
	"net/http/httptest"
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
	"github.com/sortie/sortie/test/fakes3"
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

func TestS3IsReachedThroughTheVariables(t *testing.T) {
	ctx := t.Context()
	server := httptest.NewServer(fakes3.New())
	defer server.Close()
	access := Access{Env: fakes3.Env(server.URL), IsSecret: func(key string) bool { return key == "secrets" }}
	const url = "s3://" + fakes3.Bucket + "/set"
	if err := CheckInput(ctx, url, access); !problem.Has(err, problem.FileNotFound) {
		t.Errorf("an input that is not there gives %v", err)
	}

	bucket := Open(url, access)
	if err := bucket.Put(ctx, "secrets", store.Bytes(nil)); !errors.Is(err, fs.ErrInvalid) {
		t.Errorf("a secret for the bucket gives %v", err)
	}
	testenv.Must(t, bucket.Put(ctx, "one.csv", store.Bytes(nil)))
	testenv.Must(t, CheckInput(ctx, url, access))
	listed, err := ListInput(ctx, url, access)
	testenv.Must(t, err)
	testenv.Equal(t, "the number of objects", listed.Len(), 1)
}

func TestWhichAddressesAreBuckets(t *testing.T) {
	for address, want := range map[string]bool{
		"gs://lab":            true,
		"s3://lab.2/data/set": true,
		"https://lab/data":    false,
		"/data/s3://lab":      false,
	} {
		testenv.Equal(t, "whether a store is a bucket at "+address, IsBucket(address), want)
		testenv.Equal(t, "whether an input is in a bucket at "+address, IsInput(address), want)
	}
	testenv.Equal(t, "whether an input may name no bucket", IsInput("s3:///data"), false)
}

func TestMachineHasTheUsersKeysOnlyIfItsStoreIsOnS3(t *testing.T) {
	here := map[string]string{"AWS_ACCESS_KEY_ID": "mine", "AWS_CONFIG_FILE": "/home/alice/aws", "HOME": "/home/alice"}
	if got := AsOnMachine("s3://lab/runs", here); !maps.Equal(got, here) {
		t.Errorf("with a store on S3 it has %v", got)
	}

	want := map[string]string{
		"AWS_CONFIG_FILE":             os.DevNull,
		"AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
		"AWS_EC2_METADATA_DISABLED":   "true",
		"HOME":                        "/home/alice",
	}
	if got := AsOnMachine("gs://lab/runs", here); !maps.Equal(got, want) {
		t.Errorf("with another store it has %v", got)
	}
}
