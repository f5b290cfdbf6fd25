package google

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"google.golang.org/api/cloudresourcemanager/v3"
	"google.golang.org/api/iam/v1"

	"github.com/sortie/sortie/internal/problem"
)

// Caller stands for the user in a gcloud line. Their shell fills it in.
const Caller = `"user:$(gcloud config get account)"`

// ActAs is the permission to start a machine as a service account.
const ActAs = "iam.serviceAccounts.actAs"

// roles gives, by how a permission's name starts, the narrowest usual role that has it. The first match wins.
var roles = [][2]string{
	{"aiplatform.", "aiplatform.user"}, {"artifactregistry.repositories.create", "artifactregistry.admin"}, {"artifactregistry.", "artifactregistry.writer"},
	{"cloudbuild.", "cloudbuild.builds.editor"}, {"compute.", "compute.instanceAdmin.v1"}, {"iam.serviceAccounts.", "iam.serviceAccountUser"},
	{"logging.", "logging.viewer"}, {"secretmanager.", "secretmanager.admin"}, {"serviceusage.", "serviceusage.serviceUsageConsumer"},
	{"storage.objects.", "storage.objectAdmin"}, {"storage.", "storage.admin"}, {"tpu.", "tpu.admin"},
	{"resourcemanager.projects.getIamPolicy", "iam.securityReviewer"},
}

// roleFor returns a role that has a permission.
func roleFor(permission string) string {
	for _, r := range roles {
		if strings.HasPrefix(permission, r[0]) {
			return "roles/" + r[1]
		}
	}
	return "roles/viewer"
}

// projectGrant returns the command that gives a member a role in a project.
func projectGrant(project, member, role string) string {
	return fmt.Sprintf("gcloud projects add-iam-policy-binding %s --member %s --role %s", project, member, role)
}

// Lacking reports the permissions that are wanted and not held, one problem for
// each role that would give them. who starts the message, and grant makes the fix.
func Lacking(id, who string, wanted, held []string, grant func(role string) string) (problems problem.List) {
	byRole := map[string][]string{}
	for _, permission := range slices.Compact(slices.Sorted(slices.Values(wanted))) {
		if !slices.Contains(held, permission) {
			byRole[roleFor(permission)] = append(byRole[roleFor(permission)], permission)
		}
	}
	for _, role := range slices.Sorted(maps.Keys(byRole)) {
		problems.Add(problem.Errorf(id, "%s %s", who, strings.Join(byRole[role], ", ")).WithFix("%s", grant(role)))
	}
	return problems
}

// A Project is a client at work in one project.
type Project struct {
	*Client
	ID string

	mu     sync.Mutex
	number uint64
	// inherits is set if it lies in a folder or an organisation, whose roles apply in it too.
	inherits bool
}

// Explain is the function of that name, in this project.
func (p *Project) Explain(err error, doing string) error { return Explain(err, p.ID, doing) }

func (p *Project) manager() *cloudresourcemanager.ProjectsService {
	return Open(p.Client, cloudresourcemanager.NewService).Projects
}

// Number returns the project's number, by which buckets and Google's own accounts know it.
func (p *Project) Number(ctx context.Context) (uint64, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.number != 0 {
		return p.number, nil
	}
	found, err := p.manager().Get("projects/" + p.ID).Context(ctx).Do()
	if err == nil {
		p.inherits = found.Parent != ""
		p.number, err = strconv.ParseUint(strings.TrimPrefix(found.Name, "projects/"), 10, 64)
	}
	return p.number, p.Explain(err, "look the project "+p.ID+" up")
}

// CheckCaller finds the permissions in the project that the user lacks.
func (p *Project) CheckCaller(ctx context.Context, wanted ...string) problem.List {
	answer, err := p.manager().TestIamPermissions("projects/"+p.ID, &cloudresourcemanager.TestIamPermissionsRequest{Permissions: wanted}).Context(ctx).Do()
	if err != nil {
		return Unchecked(err, p.ID, "your permissions")
	}
	return Lacking(ProblemDenied, "in the project "+p.ID+" you lack", wanted, answer.Permissions, func(role string) string { return projectGrant(p.ID, Caller, role) })
}

func accountName(email string) string { return "projects/-/serviceAccounts/" + email }

// CheckActAs checks that the user may start machines as a service account.
func (p *Project) CheckActAs(ctx context.Context, email string) problem.List {
	answer, err := Open(p.Client, iam.NewService).Projects.ServiceAccounts.
		TestIamPermissions(accountName(email), &iam.TestIamPermissionsRequest{Permissions: []string{ActAs}}).Context(ctx).Do()
	switch {
	case IsMissing(err):
		name, _, _ := strings.Cut(email, "@")
		return problem.List{problem.Errorf(ProblemDenied, "there is no service account %s", email).
			WithFix("correct the target's service_account, or run `gcloud iam service-accounts create %s --project %s`", name, p.ID)}
	case err != nil:
		return Unchecked(err, p.ID, "whether you may act as "+email)
	}
	return Lacking(ProblemDenied, "on "+email+" you lack", []string{ActAs}, answer.Permissions, func(role string) string {
		return fmt.Sprintf("gcloud iam service-accounts add-iam-policy-binding %s --project %s --member %s --role %s", email, p.ID, Caller, role)
	})
}

// CheckAccount finds the permissions that a service account lacks. Google tests only a
// caller's own, so this reads the roles that the account has on the project and on itself;
// elsewhere adds those that it has on a bucket.
func (p *Project) CheckAccount(ctx context.Context, email string, elsewhere []string, wanted ...string) problem.List {
	member, what := "serviceAccount:"+email, "the permissions of "+email
	policy, err := p.manager().GetIamPolicy("projects/"+p.ID, &cloudresourcemanager.GetIamPolicyRequest{}).Context(ctx).Do()
	if err != nil {
		return Unchecked(err, p.ID, what)
	}
	has, service := slices.Clone(elsewhere), Open(p.Client, iam.NewService)
	for _, binding := range policy.Bindings {
		if slices.Contains(binding.Members, member) {
			has = append(has, binding.Role)
		}
	}
	if own, err := service.Projects.ServiceAccounts.GetIamPolicy(accountName(email)).Context(ctx).Do(); err == nil {
		for _, binding := range own.Bindings {
			if slices.Contains(binding.Members, member) {
				has = append(has, binding.Role)
			}
		}
	}
	var held []string
	for _, name := range has {
		get := service.Roles.Get(name).Context(ctx).Do
		if strings.HasPrefix(name, "projects/") {
			get = service.Projects.Roles.Get(name).Context(ctx).Do
		} else if strings.HasPrefix(name, "organizations/") {
			get = service.Organizations.Roles.Get(name).Context(ctx).Do
		}
		role, err := get()
		if err != nil {
			return Unchecked(err, p.ID, what)
		}
		held = append(held, role.IncludedPermissions...)
	}
	// A basic role reaches a project's buckets by their own default policies, and does not list that.
	if slices.Contains(has, "roles/editor") || slices.Contains(has, "roles/owner") {
		wanted = slices.DeleteFunc(slices.Clone(wanted), func(permission string) bool { return strings.HasPrefix(permission, "storage.") })
	}
	problems := Lacking(ProblemDenied, "the job's account, "+email+", lacks", wanted, held, func(role string) string { return projectGrant(p.ID, member, role) })
	_, err = p.Number(ctx)
	hasGroups := slices.ContainsFunc(policy.Bindings, func(b *cloudresourcemanager.Binding) bool {
		return strings.Contains(" "+strings.Join(b.Members, " "), " group:")
	})
	for i := 0; i < len(problems) && (err != nil || p.inherits || hasGroups); i++ {
		problems[i].Severity, problems[i].Message = problem.Warning, problems[i].Message+", unless it has that through a group, a folder or the organisation"
	}
	return problems
}

// DefaultAccount returns the account that Compute Engine gives a VM unless told otherwise.
func (p *Project) DefaultAccount(ctx context.Context) (string, error) {
	number, err := p.Number(ctx)
	return fmt.Sprintf("%d-compute@developer.gserviceaccount.com", number), err
}
