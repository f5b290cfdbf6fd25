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

	"github.com/sortie/sortie/internal/lib/problem"
)

// Caller stands for the user in a gcloud line. Their shell fills it in.
const Caller = `"user:$(gcloud config get account)"`

// ActAs is the permission to start a machine as a service account.
const ActAs = "iam.serviceAccounts.actAs"

// roles gives, by how a permission's name starts, the narrowest usual role that has it. The first match wins.
var roles = [][2]string{
	{"aiplatform.", "aiplatform.user"}, {"artifactregistry.repositories.create", "artifactregistry.admin"},
	{"artifactregistry.versions.delete", "artifactregistry.admin"}, {"artifactregistry.", "artifactregistry.writer"},
	{"cloudbuild.", "cloudbuild.builds.editor"}, {"compute.", "compute.instanceAdmin.v1"}, {"iam.serviceAccounts.", "iam.serviceAccountUser"},
	{"logging.logEntries.create", "logging.logWriter"}, {"logging.", "logging.viewer"},
	{"secretmanager.", "secretmanager.admin"}, {"serviceusage.", "serviceusage.serviceUsageConsumer"},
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

// Grant returns the command that gives a member a role in a project.
func Grant(project, member, role string) string {
	return fmt.Sprintf("gcloud projects add-iam-policy-binding %s --member %s --role %s", project, member, role)
}

// Grants returns the commands that give a service account some permissions in a project, as one line.
func Grants(project, email string, permissions []string) string {
	var commands []string
	for _, permission := range permissions {
		commands = append(commands, Grant(project, Member(email), roleFor(permission)))
	}
	slices.Sort(commands)
	return strings.Join(slices.Compact(commands), "; ")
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
	return Lacking(problem.CloudPermissionDenied, "in the project "+p.ID+" you lack", wanted, answer.Permissions, func(role string) string { return Grant(p.ID, Caller, role) })
}
