package google

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/lib/problem"
)

// Caller stands for the user in a gcloud line. Their shell fills it in.
const Caller = `"user:$(gcloud config get account)"`

// ActAs is the permission to start a machine as a service account.
const ActAs = "iam.serviceAccounts.actAs"

// roles gives, by how a permission's name starts, the narrowest usual role that has it. The first match wins.
var roles = []struct{ prefix, role string }{
	{"aiplatform.", "aiplatform.user"},
	{"artifactregistry.repositories.create", "artifactregistry.admin"},
	{"artifactregistry.versions.delete", "artifactregistry.admin"},
	{"artifactregistry.", "artifactregistry.writer"},
	{"cloudbuild.", "cloudbuild.builds.editor"},
	{"compute.", "compute.instanceAdmin.v1"},
	{"iam.serviceAccounts.", "iam.serviceAccountUser"},
	{"logging.logEntries.create", "logging.logWriter"},
	{"logging.", "logging.viewer"},
	{"resourcemanager.projects.getIamPolicy", "iam.securityReviewer"},
	{"secretmanager.", "secretmanager.admin"},
	{"serviceusage.", "serviceusage.serviceUsageConsumer"},
	{"storage.objects.", "storage.objectAdmin"},
	{"storage.", "storage.admin"},
	{"tpu.", "tpu.admin"},
}

// roleFor returns a role that has a permission.
func roleFor(permission string) string {
	for _, r := range roles {
		if strings.HasPrefix(permission, r.prefix) {
			return "roles/" + r.role
		}
	}
	return "roles/viewer"
}

func isOfStorage(permission string) bool { return strings.HasPrefix(permission, "storage.") }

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
func Lacking(id, who string, wanted, held []string, grant func(role string) string) problem.List {
	byRole := map[string][]string{}
	for _, permission := range slices.Compact(slices.Sorted(slices.Values(wanted))) {
		if !slices.Contains(held, permission) {
			role := roleFor(permission)
			byRole[role] = append(byRole[role], permission)
		}
	}

	var problems problem.List
	for _, role := range slices.Sorted(maps.Keys(byRole)) {
		lack := problem.Errorf(id, "%s %s", who, strings.Join(byRole[role], ", "))
		problems.Add(lack.WithFix("%s", grant(role)))
	}
	return problems
}
