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

	"github.com/sortie/sortie/internal/cloud/google"
	"github.com/sortie/sortie/internal/cloud/google/api"
	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
)

// buildPermissions are what a build's account needs, to read the context, push the image and keep a log.
var buildPermissions = []string{
	"storage.objects.get",
	"artifactregistry.repositories.uploadArtifacts",
	"logging.logEntries.create",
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
	usual, err := b.Project.API.GetBuildAccount(ctx, b.parent())
	if err != nil {
		return builder{}, google.Unchecked(err, b.Project.ID, "Cloud Build's account")
	}

	var chosen builder
	var problems problem.List
	if usual.ServiceAccountEmail == "" {
		const message = "Cloud Build has no default account in the project %s"
		none := problem.Errorf(problem.CloudPermissionDenied, message, b.Project.ID)
		problems.Add(none.WithFix("give the target a service_account, or install Podman or Docker here"))
	} else {
		chosen.email = path.Base(usual.ServiceAccountEmail)
		problems = b.checkBuilder(ctx, chosen.email)
	}

	if own := b.Settings.ServiceAccount; own != "" && problems.Err() != nil {
		return builder{email: own, isNamed: true}, b.checkBuilder(ctx, own)
	}
	return chosen, problems
}

func (b *Backend) checkBuilder(ctx context.Context, email string) problem.List {
	account := google.Account{
		Email:       email,
		Who:         "Cloud Build's account",
		Inherits:    b.Settings.InheritedRoles,
		BucketRoles: b.Store.RolesOf,
	}
	return b.Project.CheckAccount(ctx, account, buildPermissions...)
}

// CheckBuild implements backend.Publisher.
func (b *Backend) CheckBuild(ctx context.Context) problem.List {
	problems := google.Required(b.Project.API.ProbeBuilds(ctx, b.parent()), b.Project.ID, "Cloud Build")
	if problems == nil {
		_, problems = b.chooseBuilder(ctx)
	}
	return append(problems, b.Project.CheckCaller(ctx, "cloudbuild.builds.create", "cloudbuild.builds.get")...)
}

// Build implements backend.Publisher.
func (b *Backend) Build(ctx context.Context, key, dockerfile, tag string) (string, error) {
	if err := b.ensureRepository(ctx); err != nil {
		return "", err
	}
	account, _ := b.chooseBuilder(ctx) // The check has reported what it lacks.
	request := b.buildRequest(key, dockerfile, tag, account)

	location, err := b.startBuild(ctx, request)
	var build api.Build
	if err == nil {
		build, err = b.awaitBuild(ctx, location, tag)
	}

	switch {
	case ctx.Err() != nil:
		return "", b.abandonBuild(ctx, location, tag)
	case err != nil:
		return "", b.Project.Explain(err, "build the image with Cloud Build")
	case build.Status != "SUCCESS":
		return "", b.explainFailure(build, dockerfile, account)
	case len(build.Results.Images) > 0:
		return b.imageName() + "@" + build.Results.Images[0].Digest, nil
	}
	return request.Images[0], nil
}

// longestBuild is the time after which Google stops a build.
const longestBuild = 2 * time.Hour

func (b *Backend) buildRequest(key, dockerfile, tag string, account builder) *api.Build {
	image := b.imageName() + ":" + tag
	request := &api.Build{
		Source: api.BuildSource{StorageSource: api.StorageSource{Bucket: b.Store.Name, Object: b.Store.Object(key)}},
		Steps: []api.BuildStep{{
			Name: "gcr.io/cloud-builders/docker",
			Env:  []string{"DOCKER_BUILDKIT=1"}, // `RUN --mount` needs it.
			Args: []string{"build", "--tag", image, "--file", strings.ReplaceAll(dockerfile, "$", "$$"), "."},
		}},
		Images:  []string{image},
		Tags:    []string{tag},
		Timeout: api.Seconds(longestBuild),
	}
	if account.isNamed {
		request.ServiceAccount = "projects/" + b.Project.ID + "/serviceAccounts/" + account.email
		request.Options.Logging = "CLOUD_LOGGING_ONLY" // A named account has no default bucket for logs.
	}
	return request
}

// startBuild returns where it has asked for the build, even with an error.
func (b *Backend) startBuild(ctx context.Context, request *api.Build) (location string, err error) {
	ctx, stop := google.Lingering(ctx)
	defer stop()
	err = b.Project.API.CreateBuild(ctx, b.parent(), request)
	if err == nil || !strings.Contains(err.Error(), "quota restrictions") {
		return b.parent(), err
	}

	// Some projects may build only in a few regions, and all may in "global".
	global := b.Project.Location("global")
	return global, b.Project.API.CreateBuild(ctx, global, request)
}

// findBuilds goes by the tag, which also finds a build whose answer was lost.
func (b *Backend) findBuilds(ctx context.Context, location, tag string) ([]api.Build, error) {
	page, err := b.Project.API.ListNewestBuilds(ctx, location, fmt.Sprintf("tags=%q", tag))
	if err != nil {
		return nil, err
	}
	return page.Builds, nil
}

func hasEnded(build api.Build) bool {
	return !slices.Contains([]string{"PENDING", "QUEUED", "WORKING"}, build.Status)
}

func (b *Backend) awaitBuild(ctx context.Context, location, tag string) (api.Build, error) {
	pause := backoff.Backoff{Min: time.Second, Max: 10 * time.Second}
	for {
		builds, err := b.findBuilds(ctx, location, tag)
		if err != nil {
			return api.Build{}, err
		}
		if at := slices.IndexFunc(builds, hasEnded); at >= 0 {
			return builds[at], nil
		}
		if err := pause.Wait(ctx); err != nil {
			return api.Build{}, err
		}
	}
}

// abandonBuild stops a build that nobody waits for, since ctx has ended. It returns the error to report.
func (b *Backend) abandonBuild(ctx context.Context, location, tag string) error {
	cancelling, stop := context.WithTimeout(context.WithoutCancel(ctx), 20*time.Second)
	defer stop()
	if err := b.cancelBuilds(cancelling, location, tag); err != nil {
		const fix = "find it with `gcloud builds list --ongoing --project %s --region %s`, and cancel it"
		err = b.Project.Explain(err, "cancel the build")
		return problem.Errorf(problem.MachineLeft, "the build may go on, and be billed: %w", err).
			WithFix(fix, b.Project.ID, path.Base(location))
	}
	return ctx.Err()
}

func (b *Backend) cancelBuilds(ctx context.Context, location, tag string) error {
	builds, err := b.findBuilds(ctx, location, tag)
	if err != nil {
		return err
	}
	var errs []error
	for _, build := range slices.DeleteFunc(builds, hasEnded) {
		errs = append(errs, b.Project.API.CancelBuild(ctx, location+"/builds/"+build.ID))
	}
	return errors.Join(errs...)
}

// accessFailures are the ways in which a build fails for want of one of buildPermissions.
var accessFailures = []string{"FETCH_SOURCE_FAILED", "PUSH_NOT_AUTHORIZED", "LOGGING_FAILURE"}

func (b *Backend) explainFailure(build api.Build, dockerfile string, account builder) error {
	said := build.Status
	fix := "correct the Dockerfile"
	if failure := build.FailureInfo; failure != nil {
		said += ": " + failure.Detail
		if slices.Contains(accessFailures, failure.Type) {
			fix = google.Grants(b.Project.ID, cmp.Or(account.email, "ACCOUNT"), buildPermissions)
		}
	}
	return problem.Errorf(problem.PackageBuildFailed, "Cloud Build could not build %s (%s)", dockerfile, text.Printable(said)).
		WithFix("%s; the log is at %s", fix, build.LogURL)
}
