package google

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/api/cloudresourcemanager/v3"
	compute "google.golang.org/api/compute/v1"
	"google.golang.org/api/iam/v1"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
)

// Member returns a service account's name in a policy.
func Member(email string) string { return "serviceAccount:" + email }

var accountsProject = text.Pattern(`@([a-z0-9-]+)\.iam\.gserviceaccount\.com$`)

// accountName names the account's project where its address tells it.
// Without one, Google answers for a mistyped account as it does for a missing permission.
func accountName(email string) string {
	return "projects/" + firstGroup(accountsProject(), email, "-") + "/serviceAccounts/" + email
}

// DefaultAccount returns the account that Compute Engine gives a VM unless told otherwise.
func (p *Project) DefaultAccount(ctx context.Context) (string, error) {
	number, err := p.Number(ctx)
	if err == nil {
		return fmt.Sprintf("%d-compute@developer.gserviceaccount.com", number), nil
	}
	// Resource Manager's API is often off.
	found, computeErr := Open(p.Client, compute.NewService).Projects.Get(p.ID).Context(ctx).Do()
	if computeErr != nil || found.DefaultServiceAccount == "" {
		return "", err
	}
	return found.DefaultServiceAccount, nil
}

// CheckActAs checks that the user may start machines as a service account.
func (p *Project) CheckActAs(ctx context.Context, email string) problem.List {
	answer, err := Open(p.Client, iam.NewService).Projects.ServiceAccounts.
		TestIamPermissions(accountName(email), &iam.TestIamPermissionsRequest{Permissions: []string{ActAs}}).Context(ctx).Do()
	switch {
	case IsMissing(err):
		name, _, _ := strings.Cut(email, "@")
		return problem.List{problem.Errorf(problem.CloudPermissionDenied, "there is no service account %s", email).
			WithFix("correct the target's service_account, or run `gcloud iam service-accounts create %s --project %s`", name, p.ID)}
	case err != nil:
		return Unchecked(err, p.ID, "whether you may act as "+email)
	}
	return Lacking(problem.CloudPermissionDenied, "on "+email+" you lack", []string{ActAs}, answer.Permissions, func(role string) string {
		return fmt.Sprintf("gcloud iam service-accounts add-iam-policy-binding %s --project %s --member %s --role %s", email, p.ID, Caller, role)
	})
}

// An Account is a service account whose permissions are to be checked.
type Account struct {
	Email string
	// Who names it in a message, as in "the job's account".
	Who string
	// Inherits is set if the user says that it has roles through a group, a folder or the organisation.
	Inherits bool
	// BucketRoles returns the roles that an account has on the bucket itself.
	BucketRoles func(ctx context.Context, email string) ([]string, error)
}

// CheckAccount finds the permissions that a service account lacks. Google tests only a caller's own, so
// this reads the roles that the account has on the project, on itself and on the bucket.
// If it finds nothing, not even a warning, the account is known to have them all.
func (p *Project) CheckAccount(ctx context.Context, a Account, wanted ...string) problem.List {
	what := "the permissions of " + a.Email
	roles, err := p.rolesOf(ctx, a.Email)
	if err != nil {
		return Unchecked(err, p.ID, what)
	}
	onBucket, bucketErr := a.BucketRoles(ctx, a.Email)
	held, err := p.permissionsOf(ctx, append(onBucket, roles...))
	if err != nil {
		return Unchecked(err, p.ID, what)
	}
	isOfStorage := func(permission string) bool { return strings.HasPrefix(permission, "storage.") }
	// A basic role reaches a project's buckets by their own default policies, and does not list that.
	if slices.Contains(roles, "roles/editor") || slices.Contains(roles, "roles/owner") {
		wanted = slices.DeleteFunc(slices.Clone(wanted), isOfStorage)
	}
	who := fmt.Sprintf("%s, %s, lacks", a.Who, a.Email)
	problems := Lacking(problem.CloudPermissionDenied, who, wanted, held, func(role string) string { return Grant(p.ID, Member(a.Email), role) })
	for i := range problems {
		lack := &problems[i]
		switch {
		case a.Inherits:
			lack.Severity = problem.Warning
			lack.Message += ", unless it has that through a group, a folder or the organisation"
		case bucketErr != nil && strings.HasPrefix(lack.Message, who+" storage."):
			lack.Severity = problem.Warning
			lack.Message += ", unless it has that on the bucket, whose policy you cannot read"
		default:
			lack.Message += " (if it has that through a group, a folder or the organisation, give the target `inherited_roles: true`)"
		}
	}
	return problems
}

// rolesOf returns the roles that an account has on the project and on itself.
func (p *Project) rolesOf(ctx context.Context, email string) (roles []string, err error) {
	policy, err := p.manager().GetIamPolicy("projects/"+p.ID, &cloudresourcemanager.GetIamPolicyRequest{}).Context(ctx).Do()
	if err != nil {
		return nil, err
	}
	for _, binding := range policy.Bindings {
		if slices.Contains(binding.Members, Member(email)) {
			roles = append(roles, binding.Role)
		}
	}
	if own, err := Open(p.Client, iam.NewService).Projects.ServiceAccounts.GetIamPolicy(accountName(email)).Context(ctx).Do(); err == nil {
		for _, binding := range own.Bindings {
			if slices.Contains(binding.Members, Member(email)) {
				roles = append(roles, binding.Role)
			}
		}
	}
	return roles, nil
}

func (p *Project) permissionsOf(ctx context.Context, roles []string) (permissions []string, err error) {
	service := Open(p.Client, iam.NewService)
	for _, name := range roles {
		get := service.Roles.Get(name).Context(ctx).Do
		if strings.HasPrefix(name, "projects/") {
			get = service.Projects.Roles.Get(name).Context(ctx).Do
		} else if strings.HasPrefix(name, "organizations/") {
			get = service.Organizations.Roles.Get(name).Context(ctx).Do
		}
		role, err := get()
		if err != nil {
			return nil, err
		}
		permissions = append(permissions, role.IncludedPermissions...)
	}
	return permissions, nil
}
