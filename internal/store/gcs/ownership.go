package gcs

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/cloud/google"
	"github.com/sortie/sortie/internal/cloud/google/api"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
)

// ObjectPermissions are what whoever uses a store must have.
var ObjectPermissions = []string{
	"storage.objects.create",
	"storage.objects.delete",
	"storage.objects.get",
	"storage.objects.list",
}

// forbidden matches what Google does not allow in a bucket's name.
var forbidden = text.Pattern(`[^a-z0-9-]|g[o0][o0]g`)

// DefaultName names a project's own bucket in a region. All of Google's customers share one set of names.
func DefaultName(project, region string) string {
	name := "sortie-" + project + "-" + region
	if forbidden().MatchString(name) || len(name) > 63 {
		name = fmt.Sprintf("sortie-%.6x-%s", sha256.Sum256([]byte(project)), region)
	}
	return name
}

// Check finds what keeps the user from storing runs in the bucket. If it is
// sortie's own, it need not exist yet. It changes nothing.
func (b Bucket) Check(ctx context.Context, region string, isOwn bool) problem.List {
	found, err := b.verify(ctx)
	switch {
	case google.IsMissing(err) && isOwn:
		// An owner or editor gets the rest from the new bucket's own policy, so the project does not show them.
		return b.project.CheckCaller(ctx, "storage.buckets.create")
	case google.IsMissing(err):
		create := fmt.Sprintf("gcloud storage buckets create %s --project %s --location %s --uniform-bucket-level-access",
			b.url(), b.project.ID, region)
		missing := problem.Errorf(problem.FileNotFound, "there is no bucket %s", b.url())
		return problem.List{missing.WithFix("%s; or leave `bucket` out of the target, and sortie makes its own", create)}
	case problem.Has(err, problem.CloudUnavailable):
		return google.Unchecked(err, b.project.ID, "the bucket")
	case err != nil:
		return problem.From(err)
	}

	answer, err := b.project.API.TestBucketPermissions(ctx, b.Name, ObjectPermissions)
	if err != nil {
		return google.Unchecked(err, b.project.ID, "your permissions on "+b.url())
	}
	held := answer.Permissions
	if found != nil && !found.IAMConfiguration.UniformBucketLevelAccess.Enabled {
		// Whoever writes an object there may read it by its ACL, which the answer leaves out.
		held = append(held, "storage.objects.get")
	}
	return google.Lacking(problem.BucketAccessDenied, "on "+b.url()+" you lack", ObjectPermissions, held, b.grant)
}

// grant returns the command that gives the user a role on the bucket.
func (b Bucket) grant(role string) string {
	return fmt.Sprintf("gcloud storage buckets add-iam-policy-binding %s --member %s --role %s", b.url(), google.Caller, role)
}

// Ensure makes the bucket if it is sortie's own and is missing, and fails unless it is the project's.
func (b Bucket) Ensure(ctx context.Context, region string, isOwn bool) error {
	_, err := b.verify(ctx)
	if !google.IsMissing(err) || !isOwn {
		return err
	}

	err = b.project.API.CreateBucket(ctx, b.project.ID, &api.Bucket{
		Name:     b.Name,
		Location: region,
		Labels:   map[string]string{"made-by": "sortie"},
		IAMConfiguration: api.BucketAccess{
			PublicAccessPrevention:   "enforced",
			UniformBucketLevelAccess: api.UniformAccess{Enabled: true},
		},
		// Without this, every checkpoint that is replaced would be billed for another week.
		SoftDeletePolicy: &api.SoftDeletePolicy{RetentionDurationSeconds: 0},
	})
	if google.IsTaken(err) { // A submit beside this one has made it, or a stranger has.
		_, err = b.verify(ctx)
		return err
	}
	return b.project.Explain(err, "make the bucket "+b.url())
}

const useAnother = "name one of the project's own in the target's `bucket`"

// verify fails unless the bucket is known to belong to the project.
// It returns the bucket's settings, or nil if the user may not read them.
func (b Bucket) verify(ctx context.Context) (*api.Bucket, error) {
	found, err := b.project.API.GetBucket(ctx, b.Name)
	err = b.project.Explain(err, "read the bucket "+b.url())
	isDenied := google.Code(err) == http.StatusForbidden && !problem.Has(err, problem.CloudAPIDisabled)
	if err != nil && !isDenied {
		return nil, err
	}

	isOurs, err := b.isProjectsOwn(ctx, found)
	switch {
	case err != nil && isDenied:
		const message = "you may not read the bucket %s, which may be someone else's"
		return nil, problem.Errorf(problem.BucketAccessDenied, message, b.url()).
			WithFix("%s; if this one is, its owner can run: %s", useAnother, b.grant("roles/storage.legacyBucketReader"))
	case err != nil:
		p := problem.First(b.project.Explain(err, "list the project's buckets"))
		p.Message = fmt.Sprintf("cannot make sure that %s is the project's own: %s", b.url(), p.Message)
		return nil, p
	case !isOurs:
		return nil, b.nameIsTaken()
	}
	return found, nil
}

// isProjectsOwn compares the project's number with the bucket's. If either is unknown, it lists the project's buckets.
func (b Bucket) isProjectsOwn(ctx context.Context, settings *api.Bucket) (bool, error) {
	if settings != nil {
		if number, err := b.project.Number(ctx); err == nil {
			return number == settings.ProjectNumber, nil
		}
	}

	listed, err := b.project.API.ListBuckets(ctx, b.project.ID, b.Name)
	if slices.ContainsFunc(listed, func(bucket api.Bucket) bool { return bucket.Name == b.Name }) {
		return true, nil
	}
	return false, err
}

func (b Bucket) nameIsTaken() error {
	fix := useAnother
	if !strings.HasPrefix(b.Name, "sortie-") {
		fix = "leave `bucket` out of the target, and sortie makes its own; or " + useAnother
	}
	const message = "the bucket %s belongs to someone else, not to the project %s; " +
		"all of Google's customers share one set of names"
	return problem.Errorf(problem.BucketNameTaken, message, b.url(), b.project.ID).WithFix("%s", fix)
}

// RolesOf returns the roles that a service account has on the bucket itself.
func (b Bucket) RolesOf(ctx context.Context, email string) ([]string, error) {
	policy, err := b.project.API.GetBucketPolicy(ctx, b.Name)
	if google.IsMissing(err) { // It is yet to be made.
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return policy.RolesOf(google.Member(email)), nil
}
