//go:build linux

package vertex_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sortie/sortie/internal/backend/googlecloud/googletest"
	"github.com/sortie/sortie/internal/cloud/google"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/test/fakegoogle"
	"github.com/sortie/sortie/test/testenv"
)

var imageName = "us-central1-docker.pkg.dev/lab/sortie/image-" + google.RootID(googletest.Root)

func (s *scene) build(ctx context.Context) (string, error) {
	return s.Build(ctx, "parts/context", "Dockerfile", "tag")
}

func TestBuild(t *testing.T) {
	play(t, "falls back to global, and to the target's account", google.Settings{ServiceAccount: fakegoogle.JobAccount}, func(t *testing.T, s *scene) {
		s.Cloud.Grant(fakegoogle.JobAccount, "storage.objectAdmin", "artifactregistry.writer", "logging.logWriter")
		s.Cloud.Set(func(c *fakegoogle.Settings) { c.OnlyGlobalBuilds = true })
		googletest.WantProblems(t, append(s.CheckPush(s.ctx), s.CheckBuild(s.ctx)...))
		if image, err := s.build(s.ctx); image != imageName+"@"+fakegoogle.BuiltDigest || err != nil {
			t.Errorf("it builds %q, %v", image, err)
		}
	})
	play(t, "names the roles that its account lacks", google.Settings{}, func(t *testing.T, s *scene) {
		const grant = fakegoogle.DefaultAccount + " --role roles/"
		googletest.WantProblems(t, s.CheckBuild(s.ctx), grant+"artifactregistry.writer", grant+"logging.logWriter")
		_, err := s.build(s.ctx)
		googletest.WantProblems(t, problem.From(err), "(FAILURE: The push was not authorized.); gcloud projects add-iam-policy-binding")
	})
	interrupt := func(s *scene) error {
		s.Cloud.Set(func(c *fakegoogle.Settings) { c.SlowBuilds = true })
		ctx, cancel := context.WithTimeout(s.ctx, time.Minute)
		defer cancel()
		_, err := s.build(ctx)
		return err
	}
	play(t, "is cancelled when nobody waits for it", google.Settings{}, func(t *testing.T, s *scene) {
		if err := interrupt(s); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("it gives %v", err)
		}
		s.WantExisting()
	})
	play(t, "is warned of if it cannot be cancelled", google.Settings{}, func(t *testing.T, s *scene) {
		s.Cloud.Set(func(c *fakegoogle.Settings) { c.Denied[fakegoogle.User] = []string{"cloudbuild.builds.update"} })
		googletest.WantProblems(t, problem.From(interrupt(s)), "machine-left the build may go on, and be billed: cannot cancel")
	})
}

func TestLeftoversAreThisRootsImagesThatNoRunNames(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScene(t, google.Settings{})
		s.plan.Roles[0].Image = &plan.Image{Digest: "sha256:1"}
		if leftovers, err := s.Leftovers(s.ctx, nil); leftovers != nil || err != nil {
			t.Fatalf("with no repository, they are %v, %v", leftovers, err)
		}
		if name, err := s.Repository(s.ctx); name != imageName || err != nil {
			t.Fatalf("the repository is %q, %v", name, err)
		}
		kept := []string{"us-central1-docker.pkg.dev/lab/sortie/colleague@sha256:2", imageName + "@sha256:1"}
		for size, name := range append(kept, imageName+"@sha256:2") {
			s.Cloud.AddImage(name, size)
		}

		leftovers, err := s.Leftovers(s.ctx, []*plan.Plan{s.plan})
		if err != nil || len(leftovers) != 1 || leftovers[0].Size != 2 || !leftovers[0].Modified.Equal(time.Now()) {
			t.Fatalf("they are %+v, %v", leftovers, err)
		}
		for range 2 {
			testenv.Must(t, leftovers[0].Delete(s.ctx))
		}
		if left := s.Cloud.Images(); !slices.Equal(left, kept) {
			t.Errorf("%v are left", left)
		}
	})
}
