package s3_test

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/sortie/sortie/internal/cloud/aws"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/store/s3"
	"github.com/sortie/sortie/test/fakes3"
	"github.com/sortie/sortie/test/testenv"
)

// wantDownload downloads an input, and compares all of its files.
func wantDownload(t *testing.T, client *aws.Client, address string, want map[string]string) {
	t.Helper()
	folder, err := s3.ListFolder(t.Context(), client, address)
	testenv.Must(t, err)
	into := t.TempDir()
	testenv.Must(t, folder.Download(t.Context(), into))

	testenv.Equal(t, "files at "+address, folder.Len(), len(want))
	for name, content := range want {
		got, err := os.ReadFile(filepath.Join(into, name))
		testenv.Must(t, err)
		testenv.Equal(t, name, string(got), content)
	}
}

func TestInputIsAFolderOrOneObject(t *testing.T) {
	s := newScene()
	s.server.PageSize = 2
	for name, content := range map[string]string{"set/": "", "set/a%20+": "1", "set/sub/b c": "2", "settle": "3"} {
		s.server.Set(name, content)
	}
	wantDownload(t, s.client, "s3://bucket/set/", map[string]string{"a%20+": "1", "sub/b c": "2"})

	wantProblem(t, s3.CheckFolder(t.Context(), s.client, "s3://bucket/se"), problem.FileNotFound, "nothing at s3://bucket/se")
	wantProblem(t, s3.CheckFolder(t.Context(), s.client, "s3://other/set"), problem.FileNotFound, "NoSuchBucket")

	s.spoil(http.MethodGet, "list-type", 100, refuseWith(http.StatusForbidden, "AccessDenied"))
	wantDownload(t, s.client, "s3://bucket/settle", map[string]string{"settle": "3"})
	wantProblem(t, s3.CheckFolder(t.Context(), s.client, "s3://bucket/set"), problem.BucketAccessDenied, "cannot list")
}

func TestStampChangesOnlyWithTheContent(t *testing.T) {
	s := newScene()
	stampWith := func(content string) []string {
		s.server.Set("set/a", content)
		folder, err := s3.ListFolder(t.Context(), s.client, "s3://bucket/set")
		testenv.Must(t, err)
		return folder.Stamp
	}
	first := stampWith("old")
	if !slices.Equal(stampWith("old"), first) || slices.Equal(stampWith("new"), first) {
		t.Errorf("the stamp %v does not follow the content", first)
	}
}

func TestOnlyAnInputIsTriedWithoutCredentials(t *testing.T) {
	env := fakes3.Env("http://s3.test")
	delete(env, "AWS_ACCESS_KEY_ID")
	server := fakes3.New()
	server.Set("set/a", "1")
	client := aws.ConnectThrough(server, env)
	wantProblem(t, s3.CheckFolder(t.Context(), client, "s3://bucket/set"), problem.NoCredentials, "AccessDenied")

	server.IsPublic = true
	wantDownload(t, client, "s3://bucket/set", map[string]string{"a": "1"})
	// A bucket of the same name may be a stranger's, if the variables for the user's own server are not set.
	wantProblem(t, s3.Open(client, "s3://bucket/runs", nil).Check(t.Context()), problem.NoCredentials, "no credentials")
}
