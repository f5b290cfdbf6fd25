package vertex

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	cloudbuild "google.golang.org/api/cloudbuild/v1"

	"github.com/sortie/sortie/internal/cloud/google"
	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
)

// buildPermissions are what a build's account needs, to read the context, push the image and keep a log.
var buildPermissions = []string{"storage.objects.get", "artifactregistry.repositories.uploadArtifacts", "logging.logEntries.create"}

func (b *Backend) cloudBuild() *cloudbuild.ProjectsLocationsService {
	return google.Open(b.Project.Client, cloudbuild.NewService).Projects.Locations
}

// A builder is the account that a build runs as.
type builder struct {
	email string
	// isNamed is set for the target's own account, which the request must name.
	isNamed bool
}

// chooseBuilder returns Cloud Build's default account, or the target's if the default is known to lack
// what it needs, as it does in a new organisation. It also returns what the chosen one lacks.
func (b *Backend) chooseBuilder(ctx context.Context) (builder, problem.List) {
	check := func(email string) problem.List {
		account := google.Account{Email: email, Who: "Cloud Build's account", Inherits: b.Settings.InheritedRoles, BucketRoles: b.Store.RolesOf}
		return b.Project.CheckAccount(ctx, account, buildPermissions...)
	}
	usual, err := b.cloudBuild().GetDefaultServiceAccount(b.location(b.Region) + "/defaultServiceAccount").Context(ctx).Do()
	if err != nil {
		return builder{}, google.Unchecked(err, b.Project.ID, "Cloud Build's account")
	}
	var chosen builder
	var problems problem.List
	if usual.ServiceAccountEmail == "" {
		problems.Add(problem.Errorf(problem.CloudPermissionDenied, "Cloud Build has no default account in the project %s", b.Project.ID).
			WithFix("give the target a service_account, or install Podman or Docker here"))
	} else {
		chosen.email = path.Base(usual.ServiceAccountEmail)
		problems = check(chosen.email)
	}
	if own := b.Settings.ServiceAccount; own != "" && problems.Err() != nil {
		return builder{email: own, isNamed: true}, check(own)
	}
	return chosen, problems
}

func (b *Backend) checkBuild(ctx context.Context) problem.List {
	_, err := b.cloudBuild().Builds.List(b.location(b.Region)).PageSize(1).Context(ctx).Do()
	if problems := google.Required(err, b.Project.ID, "Cloud Build"); problems != nil {
		return problems
	}
	_, problems := b.chooseBuilder(ctx)
	return problems
}

// Build implements backend.Publisher.
func (b *Backend) Build(ctx context.Context, key, dockerfile, tag string) (string, error) {
	if err := b.ensureRepository(ctx); err != nil {
		return "", err
	}
	account, _ := b.chooseBuilder(ctx) // the check has reported what it lacks
	named := b.ImageName() + ":" + tag
	request := &cloudbuild.Build{
		Source: &cloudbuild.Source{StorageSource: &cloudbuild.StorageSource{Bucket: b.Store.Name, Object: b.Store.Object(key)}},
		Steps: []*cloudbuild.BuildStep{{
			Name: "gcr.io/cloud-builders/docker",
			Env:  []string{"DOCKER_BUILDKIT=1"}, // which `RUN --mount` needs
			Args: []string{"build", "--tag", named, "--file", strings.ReplaceAll(dockerfile, "$", "$$"), "."},
		}},
		Images: []string{named}, Tags: []string{tag}, Timeout: "7200s",
	}
	if account.isNamed {
		request.ServiceAccount = "projects/" + b.Project.ID + "/serviceAccounts/" + account.email
		request.Options = &cloudbuild.BuildOptions{Logging: "CLOUD_LOGGING_ONLY"} // a named account has no default bucket for logs
	}
	location, err := b.startBuild(ctx, request)
	var build *cloudbuild.Build
	if err == nil {
		build, err = b.awaitBuild(ctx, location, tag)
	}
	switch {
	case ctx.Err() != nil:
		if err := b.cancelBuilds(context.WithoutCancel(ctx), location, tag); err != nil {
			return "", problem.Errorf(problem.MachineLeft, "the build may go on, and be billed: %v", err).
				WithFix("find it with `gcloud builds list --ongoing --project %s --region %s`, and cancel it", b.Project.ID, path.Base(location))
		}
		return "", ctx.Err()
	case err != nil:
		return "", b.Project.Explain(err, "build the image with Cloud Build")
	case build.Status != "SUCCESS":
		return "", b.explainFailure(build, dockerfile, account)
	case build.Results != nil && len(build.Results.Images) > 0:
		return b.ImageName() + "@" + build.Results.Images[0].Digest, nil
	}
	return named, nil
}

// startBuild returns where it has asked for the build. Some projects may build only in a few regions, and all may in "global".
func (b *Backend) startBuild(ctx context.Context, request *cloudbuild.Build) (location string, err error) {
	ctx, stop := google.Lingering(ctx)
	defer stop()
	for _, region := range []string{b.Region, "global"} {
		location = b.location(region)
		_, err = b.cloudBuild().Builds.Create(location, request).Context(ctx).Do()
		if err == nil || !strings.Contains(err.Error(), "quota restrictions") {
			break
		}
	}
	return location, err
}

// findBuilds goes by the tag, which also finds a build whose answer was lost.
func (b *Backend) findBuilds(ctx context.Context, location, tag string) ([]*cloudbuild.Build, error) {
	found, err := b.cloudBuild().Builds.List(location).Filter(fmt.Sprintf("tags=%q", tag)).Context(ctx).Do()
	if err != nil {
		return nil, err
	}
	return found.Builds, nil
}

func hasEnded(build *cloudbuild.Build) bool {
	return !slices.Contains([]string{"PENDING", "QUEUED", "WORKING"}, build.Status)
}

func (b *Backend) awaitBuild(ctx context.Context, location, tag string) (*cloudbuild.Build, error) {
	pause := backoff.Backoff{Min: time.Second, Max: 10 * time.Second}
	for {
		builds, err := b.findBuilds(ctx, location, tag)
		if err != nil {
			return nil, err
		}
		if at := slices.IndexFunc(builds, hasEnded); at >= 0 {
			return builds[at], nil
		}
		if err := pause.Wait(ctx); err != nil {
			return nil, err
		}
	}
}

// cancelBuilds stops a build that nobody waits for, which would be billed for up to two hours.
func (b *Backend) cancelBuilds(ctx context.Context, location, tag string) error {
	ctx, stop := context.WithTimeout(ctx, 20*time.Second)
	defer stop()
	builds, err := b.findBuilds(ctx, location, tag)
	for _, build := range slices.DeleteFunc(builds, hasEnded) {
		_, refusal := b.cloudBuild().Builds.Cancel(location+"/builds/"+build.Id, &cloudbuild.CancelBuildRequest{}).Context(ctx).Do()
		err = errors.Join(err, refusal)
	}
	return b.Project.Explain(err, "cancel the build")
}

func (b *Backend) explainFailure(build *cloudbuild.Build, dockerfile string, account builder) error {
	said, fix := build.Status, "correct the Dockerfile"
	if failure := build.FailureInfo; failure != nil {
		said += ": " + failure.Detail
		if slices.Contains([]string{"FETCH_SOURCE_FAILED", "PUSH_NOT_AUTHORIZED", "LOGGING_FAILURE"}, failure.Type) {
			fix = google.Grants(b.Project.ID, cmp.Or(account.email, "ACCOUNT"), buildPermissions)
		}
	}
	return problem.Errorf(problem.PackageBuildFailed, "Cloud Build could not build %s (%s)", dockerfile, text.Printable(said)).
		WithFix("%s; the log is at %s", fix, build.LogUrl)
}
