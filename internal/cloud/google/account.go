package google

import (
	"context"
	"fmt"
	"slices"
	"strings"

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
	found, computeErr := p.API.GetComputeProject(ctx, p.ID)
	if computeErr != nil || found.DefaultServiceAccount == "" {
		return "", err
	}
	return found.DefaultServiceAccount, nil
}

// CheckActAs checks that the user may start machines as a service account.
func (p *Project) CheckActAs(ctx context.Context, email string) problem.List {
	wanted := []string{ActAs}
	held, err := p.API.TestAccountPermissions(ctx, accountName(email), wanted)
	if IsMissing(err) {
		name, _, _ := strings.Cut(email, "@")
		missing := problem.Errorf(problem.CloudPermissionDenied, "there is no service account %s", email).
			WithFix("correct the target's service_account, or run `gcloud iam service-accounts create %s --project %s`", name, p.ID)
		return problem.List{missing}
	}
	if err != nil {
		return Unchecked(err, p.ID, "whether you may act as "+email)
	}

	grant := func(role string) string {
		return fmt.Sprintf("gcloud iam service-accounts add-iam-policy-binding %s --project %s --member %s --role %s",
			email, p.ID, Caller, role)
	}
	return Lacking(problem.CloudPermissionDenied, "on "+email+" you lack", wanted, held.Permissions, grant)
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

	// A basic role reaches a project's buckets by their own default policies, and does not list that.
	if slices.Contains(roles, "roles/editor") || slices.Contains(roles, "roles/owner") {
		wanted = slices.DeleteFunc(slices.Clone(wanted), isOfStorage)
	}
	who := fmt.Sprintf("%s, %s, lacks", a.Who, a.Email)
	grant := func(role string) string { return Grant(p.ID, Member(a.Email), role) }
	problems := Lacking(problem.CloudPermissionDenied, who, wanted, held, grant)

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
			lack.Message += " (if it has that through a group, a folder or the organisation, " +
				"give the target `inherited_roles: true`)"
		}
	}
	return problems
}

// rolesOf returns the roles that an account has on the project and on itself.
func (p *Project) rolesOf(ctx context.Context, email string) ([]string, error) {
	ofProject, err := p.API.GetProjectPolicy(ctx, p.ID)
	if err != nil {
		return nil, err
	}
	roles := ofProject.RolesOf(Member(email))

	// Few accounts have a policy of their own, and few users may read it.
	if own, err := p.API.GetAccountPolicy(ctx, accountName(email)); err == nil {
		roles = append(roles, own.RolesOf(Member(email))...)
	}
	return roles, nil
}

func (p *Project) permissionsOf(ctx context.Context, roles []string) ([]string, error) {
	var permissions []string
	for _, name := range roles {
		role, err := p.API.GetRole(ctx, name)
		if err != nil {
			return nil, err
		}
		permissions = append(permissions, role.IncludedPermissions...)
	}
	return permissions, nil
}
