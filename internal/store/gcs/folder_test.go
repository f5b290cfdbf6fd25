//go:build linux

package gcs_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/store/gcs"
	"github.com/sortie/sortie/test/fakegoogle"
	"github.com/sortie/sortie/test/testenv"
)

func TestFolderIsDownloadedWholeAndNowhereElse(t *testing.T) {
	s := newScene(t)
	s.cloud.AddBucket("data", "999", map[string]string{
		"set/":          "",
		"set/a/b c":     "nested",
		"set-2/x":       "other",
		"one.csv":       "single",
		"bad/../victim": "touched",
	})
	for address, want := range map[string]string{
		"gs://data/set/":    "a/b c=nested",
		"gs://data/one.csv": "one.csv=single",
		"gs://data/bad":     "refused",
	} {
		fence := testenv.NewFence(t, "into")
		folder, err := gcs.ListFolder(s.ctx, s.Project().Client, address)
		testenv.Must(t, err)

		got := "refused"
		if folder.Download(s.ctx, fence.Path("into")) == nil {
			name, _, _ := strings.Cut(want, "=")
			content, _ := os.ReadFile(filepath.Join(fence.Path("into"), name))
			got = name + "=" + string(content)
		}
		if got != want || len(folder.Stamp) != 1 {
			t.Errorf("%s gives %q from %v, want %q", address, got, folder.Stamp, want)
		}
		fence.Check()
	}
}

func TestFolderThatCannotBeReadSaysWhy(t *testing.T) {
	s := newScene(t)
	s.cloud.AddBucket("data", "999", nil)
	s.cloud.AddBucket("closed", fakegoogle.Number, nil)
	s.cloud.AddPrivateBucket("closed")
	for address, want := range map[string]string{
		"gs://data/none": problem.FileNotFound,
		"gs://typo":      problem.FileNotFound,
		"gs://closed/x":  problem.BucketAccessDenied,
	} {
		if err := gcs.CheckFolder(s.ctx, s.Project().Client, address); !problem.Has(err, want) {
			t.Errorf("%s gives %+v, want %s", address, problem.From(err), want)
		}
	}
}
