package gcs

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"google.golang.org/api/storage/v1"

	"github.com/sortie/sortie/internal/cloud/google"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
)

// ObjectPermissions are what whoever uses a store must have.
var ObjectPermissions = []string{"storage.objects.create", "storage.objects.delete", "storage.objects.get", "storage.objects.list"}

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
func (b Bucket) Check(ctx context.Context, region string, isOwn bool) (exists bool, problems problem.List) {
	found, err := b.verify(ctx)
	switch {
	case google.IsMissing(err) && isOwn:
		// An owner or editor gets the rest from the new bucket's own policy, so the project does not show them.
		return false, b.project.CheckCaller(ctx, "storage.buckets.create")
	case google.IsMissing(err):
		return false, problem.List{problem.Errorf(problem.FileNotFound, "there is no bucket %s%s", Scheme, b.Name).
			WithFix("gcloud storage buckets create %s%s --project %s --location %s --uniform-bucket-level-access; or leave `bucket` out of the target, and sortie makes its own", Scheme, b.Name, b.project.ID, region)}
	case problem.Has(err, problem.CloudUnavailable):
		return false, google.Unchecked(err, b.project.ID, "the bucket")
	case err != nil:
		return false, problem.From(err)
	}
	answer, err := b.service.Buckets.TestIamPermissions(b.Name, ObjectPermissions).Context(ctx).Do()
	if err != nil {
		return true, google.Unchecked(err, b.project.ID, "your permissions on "+Scheme+b.Name)
	}
	if found != nil && !isUniform(found) { // whoever writes an object there may read it by its ACL, which the answer leaves out
		answer.Permissions = append(answer.Permissions, "storage.objects.get")
	}
	return true, google.Lacking(problem.BucketAccessDenied, "on "+Scheme+b.Name+" you lack", ObjectPermissions, answer.Permissions, b.grant)
}

func isUniform(bucket *storage.Bucket) bool {
	config := bucket.IamConfiguration
	return config != nil && config.UniformBucketLevelAccess != nil && config.UniformBucketLevelAccess.Enabled
}

func (b Bucket) grant(role string) string {
	return fmt.Sprintf("gcloud storage buckets add-iam-policy-binding %s%s --member %s --role %s", Scheme, b.Name, google.Caller, role)
}

// Ensure makes the bucket if it is sortie's own and is missing, and fails unless it is the project's.
func (b Bucket) Ensure(ctx context.Context, region string, isOwn bool) error {
	_, err := b.verify(ctx)
	if !google.IsMissing(err) || !isOwn {
		return err
	}
	_, err = b.service.Buckets.Insert(b.project.ID, &storage.Bucket{
		Name: b.Name, Location: region, Labels: map[string]string{"made-by": "sortie"},
		IamConfiguration: &storage.BucketIamConfiguration{
			PublicAccessPrevention: "enforced", UniformBucketLevelAccess: &storage.BucketIamConfigurationUniformBucketLevelAccess{Enabled: true},
		},
		// Or every checkpoint that is replaced would be billed for another week.
		SoftDeletePolicy: &storage.BucketSoftDeletePolicy{ForceSendFields: []string{"RetentionDurationSeconds"}},
	}).Context(ctx).Do()
	if google.IsTaken(err) { // by a submit beside this one, or by a stranger
		_, err = b.verify(ctx)
		return err
	}
	return b.project.Explain(err, "make the bucket "+Scheme+b.Name)
}

// verify fails unless the bucket is known to belong to the project. It returns the bucket's settings, if the user may read them.
func (b Bucket) verify(ctx context.Context) (*storage.Bucket, error) {
	found, err := b.service.Buckets.Get(b.Name).Context(ctx).Do()
	err = b.project.Explain(err, "read the bucket "+Scheme+b.Name)
	denied := google.Code(err) == http.StatusForbidden && !problem.Has(err, problem.CloudAPIDisabled)
	if err != nil && !denied {
		return nil, err
	}
	ours, unknown := false, err
	if !denied {
		var number uint64
		number, unknown = b.project.Number(ctx)
		ours = number == found.ProjectNumber
	}
	if unknown != nil {
		ours, unknown = b.isListed(ctx)
	}
	const useAnother = "name one of the project's own in the target's `bucket`"
	switch {
	case unknown != nil && denied:
		return nil, problem.Errorf(problem.BucketAccessDenied, "you may not read the bucket %s%s, which may be someone else's", Scheme, b.Name).
			WithFix("%s; if this one is, its owner can run: %s", useAnother, b.grant("roles/storage.legacyBucketReader"))
	case unknown != nil:
		p := problem.From(b.project.Explain(unknown, "list the project's buckets"))[0]
		p.Message = fmt.Sprintf("cannot make sure that %s%s is the project's own: %s", Scheme, b.Name, p.Message)
		return nil, p
	case !ours:
		fix := useAnother
		if !strings.HasPrefix(b.Name, "sortie-") {
			fix = "leave `bucket` out of the target, and sortie makes its own; or " + useAnother
		}
		return nil, problem.Errorf(problem.BucketNameTaken, "the bucket %s%s belongs to someone else, not to the project %s; all of Google's customers share one set of names", Scheme, b.Name, b.project.ID).
			WithFix("%s", fix)
	}
	return found, nil
}

var errListed = errors.New("it is listed")

func (b Bucket) isListed(ctx context.Context) (bool, error) {
	err := b.service.Buckets.List(b.project.ID).Prefix(b.Name).Pages(ctx, func(page *storage.Buckets) error {
		if slices.ContainsFunc(page.Items, func(item *storage.Bucket) bool { return item.Name == b.Name }) {
			return errListed
		}
		return nil
	})
	if errors.Is(err, errListed) {
		return true, nil
	}
	return false, err
}

// RolesOf returns the roles that a service account has on the bucket itself.
func (b Bucket) RolesOf(ctx context.Context, email string) (roles []string, err error) {
	policy, err := b.service.Buckets.GetIamPolicy(b.Name).Context(ctx).Do()
	if google.IsMissing(err) { // sortie has yet to make it
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	for _, binding := range policy.Bindings {
		if slices.Contains(binding.Members, google.Member(email)) {
			roles = append(roles, binding.Role)
		}
	}
	return roles, nil
}
