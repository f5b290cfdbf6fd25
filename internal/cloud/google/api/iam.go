package api

import (
	"context"
	"net/http"
	"slices"
)

// A Policy says who has which roles on a resource.
type Policy struct {
	Bindings []Binding `json:"bindings,omitempty"`
}

// A Binding gives one role.
type Binding struct {
	Members []string `json:"members,omitempty"`
	Role    string   `json:"role,omitempty"`
}

// RolesOf returns the roles that a policy gives to a member by name.
func (p *Policy) RolesOf(member string) []string {
	var roles []string
	for _, binding := range p.Bindings {
		if slices.Contains(binding.Members, member) {
			roles = append(roles, binding.Role)
		}
	}
	return roles
}

// A Role is a set of permissions.
type Role struct {
	IncludedPermissions []string `json:"includedPermissions,omitempty"`
}

// A PermissionList is those that a caller asks about, or those of them that it has.
type PermissionList struct {
	Permissions []string `json:"permissions,omitempty"`
}

// A Project is what Resource Manager knows of one.
type Project struct {
	// Name is "projects/" and the project's number.
	Name string `json:"name,omitempty"`
}

func projectURL(project string) string {
	return "https://cloudresourcemanager.googleapis.com/v3/" + escapeName("projects/"+project)
}

func iamURL(name string) string { return "https://iam.googleapis.com/v1/" + escapeName(name) }

// GetProject looks a project up.
func (c Client) GetProject(ctx context.Context, project string) (*Project, error) {
	return fetch[Project](ctx, c, get(projectURL(project)))
}

// GetProjectPolicy returns a project's own policy, without those of its folder and its organisation.
func (c Client) GetProjectPolicy(ctx context.Context, project string) (*Policy, error) {
	return fetch[Policy](ctx, c, post(projectURL(project)+":getIamPolicy", empty{}))
}

// TestProjectPermissions returns which of some permissions the caller has in a project.
func (c Client) TestProjectPermissions(ctx context.Context, project string, wanted []string) (*PermissionList, error) {
	return fetch[PermissionList](ctx, c, post(projectURL(project)+":testIamPermissions", PermissionList{wanted}))
}

// GetAccountPolicy returns the policy on a service account.
func (c Client) GetAccountPolicy(ctx context.Context, name string) (*Policy, error) {
	return fetch[Policy](ctx, c, call{verb: http.MethodPost, address: iamURL(name) + ":getIamPolicy"})
}

// TestAccountPermissions returns which of some permissions the caller has on a service account.
func (c Client) TestAccountPermissions(ctx context.Context, name string, wanted []string) (*PermissionList, error) {
	return fetch[PermissionList](ctx, c, post(iamURL(name)+":testIamPermissions", PermissionList{wanted}))
}

// GetRole returns one of Google's roles, or one of a project's or an organisation's own.
func (c Client) GetRole(ctx context.Context, name string) (*Role, error) {
	return fetch[Role](ctx, c, get(iamURL(name)))
}
