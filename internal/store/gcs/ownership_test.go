//go:build linux

package gcs_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/store/gcs"
	"github.com/sortie/sortie/test/fakegoogle"
)

func TestDefaultNameIsOneThatGoogleAllows(t *testing.T) {
	for project, want := range map[string]string{
		"lab":                   `^sortie-lab-us-west4$`,
		"example.com:lab":       `^sortie-[0-9a-f]{12}-us-west4$`,
		"g00gle-lab":            `^sortie-[0-9a-f]{12}-us-west4$`,
		strings.Repeat("a", 60): `^sortie-[0-9a-f]{12}-us-west4$`,
	} {
		if got := gcs.DefaultName(project, "us-west4"); !regexp.MustCompile(want).MatchString(got) {
			t.Errorf("%s gets %s", project, got)
		}
	}
}

func TestOnlyTheProjectsOwnBucketIsUsed(t *testing.T) {
	for _, c := range []struct {
		name, owner string
		isOwn       bool
		denied      []string
		want        string
	}{
		{name: "sortie's own, yet to be made", isOwn: true},
		{name: "one that may not be made", isOwn: true, denied: []string{"storage.buckets.create"}, want: problem.CloudPermissionDenied},
		{name: "a mistyped one", want: problem.FileNotFound},
		{name: "the project's", owner: fakegoogle.Number},
		{name: "a squatter's", owner: "999", isOwn: true, want: problem.BucketNameTaken},
		{name: "a squatter's, by the listing", owner: "999", denied: []string{"resourcemanager.projects.get"}, want: problem.BucketNameTaken},
		{name: "the project's, by the listing", owner: fakegoogle.Number, denied: []string{"storage.buckets.get"}},
		{name: "one that cannot be written", owner: fakegoogle.Number, denied: []string{"storage.objects.create"}, want: problem.BucketAccessDenied},
		{
			name:   "one whose owner cannot be told",
			owner:  fakegoogle.Number,
			denied: []string{"storage.buckets.get", "storage.buckets.list"},
			want:   problem.BucketAccessDenied,
		},
	} {
		s := newScene(t)
		if c.owner != "" {
			s.cloud.AddBucket("bucket", c.owner, nil)
		}
		s.cloud.Set(func(settings *fakegoogle.Settings) { settings.Denied[fakegoogle.User] = c.denied })

		got := ""
		for _, p := range s.Check(s.ctx, fakegoogle.Region, c.isOwn) {
			got += p.ID
		}
		if got != c.want {
			t.Errorf("%s gives %q, want %q", c.name, got, c.want)
		}
		if c.want == problem.BucketAccessDenied {
			continue // Ensure does not test the rights to objects.
		}
		if err := s.Ensure(s.ctx, fakegoogle.Region, c.isOwn); (err == nil) != (c.want == "") {
			t.Errorf("to ensure %s gives %v", c.name, err)
		}
	}
}

func TestRolesOnTheBucketAreThoseOfOneAccount(t *testing.T) {
	play(t, func(t *testing.T, s *scene) {
		s.cloud.GrantOn("bucket", fakegoogle.JobAccount, "storage.objectAdmin")
		s.cloud.GrantOn("bucket", fakegoogle.DefaultAccount, "storage.admin")
		roles, err := s.RolesOf(s.ctx, fakegoogle.JobAccount)
		if err != nil || !slices.Equal(roles, []string{"roles/storage.objectAdmin"}) {
			t.Errorf("got %v, %v", roles, err)
		}
	})
}
