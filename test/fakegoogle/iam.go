//go:build linux

package fakegoogle

import (
	"maps"
	"net/http"
	"slices"
	"strings"
)

// The project's members. It starts as a new organisation's does: the user owns it, and no service account but Vertex AI's own has a role.
const (
	UserEmail = "ada@lab.example"
	// DefaultAccount is Compute Engine's, and also Cloud Build's.
	DefaultAccount = Number + "-compute@developer.gserviceaccount.com"
	// JobAccount is one that the user has made.
	JobAccount  = "job@" + Project + ".iam.gserviceaccount.com"
	vertexAgent = "service-" + Number + "@gcp-sa-aiplatform-cc.iam.gserviceaccount.com"
)

// tokens gives each member's.
var tokens = map[string]string{UserEmail: User, DefaultAccount: Account, JobAccount: "token-of-the-job", vertexAgent: "token-of-the-agent"}

// A grant gives a member a role on the project, or on a bucket or a secret.
type grant struct {
	email, role, on string
	// isPending is set until it has once been needed in vain. A policy shows a grant at once, and it takes minutes to come into force.
	isPending bool
}

func firstGrants() []*grant {
	return []*grant{{email: UserEmail, role: "owner"}, {email: vertexAgent, role: "aiplatform.customCodeServiceAgent"}}
}

func (c *Cloud) grant(email, on string, names []string, isPending bool) {
	for _, name := range names {
		role := strings.TrimPrefix(name, "roles/")
		if roles[role] == nil {
			c.t.Errorf("there is no role %s", name)
		}
		c.grants = append(c.grants, &grant{email, role, on, isPending})
	}
}

// Grant gives a member roles on the project, long enough ago for them to be in force.
func (c *Cloud) Grant(email string, roles ...string) { c.GrantOn("", email, roles...) }

// GrantOn is Grant on one bucket.
func (c *Cloud) GrantOn(bucket, email string, roles ...string) {
	c.locked(func() { c.grant(email, bucket, roles, false) })
}

// Organisation stands in GrantOn for the project's parent, whose policy nobody here may read.
const Organisation = "organizations/1"

// Revoke takes all of a member's roles away.
func (c *Cloud) Revoke(email string) {
	c.locked(func() { c.grants = slices.DeleteFunc(c.grants, func(g *grant) bool { return g.email == email }) })
}

// may reports whether the caller with this token has a permission on a bucket or a secret, or for "" on the project.
func (c *Cloud) may(token, permission, on string) bool {
	if slices.Contains(c.Denied[token], permission) {
		return false
	}
	bucket := c.things["bucket "+on]
	if bucket != nil && bucket["projectNumber"] != Number { // a stranger's, and open to all
		return true
	}
	for _, g := range c.grants {
		if tokens[g.email] != token || !slices.Contains([]string{"", Organisation, on}, g.on) {
			continue
		}
		held := roles[g.role]
		if bucket != nil && (g.role == "owner" || g.role == "editor") {
			held = roles["storage.legacyBucketOwner"]
			if dig[bool](bucket, "iamConfiguration.uniformBucketLevelAccess.enabled") {
				held = slices.Concat(held, roles["storage.legacyObjectOwner"])
			}
		}
		if !slices.Contains(held, permission) {
			continue
		}
		if !g.isPending {
			return true
		}
		g.isPending = false
	}
	return false
}

// mayCall is may for the resource of a call.
func (c *Cloud) mayCall(r call, permission string) bool {
	on := r.resource()
	bucket := c.things["bucket "+on]
	switch isMissing := on != "" && bucket == nil && c.things[on] == nil; {
	case permission == "" || isMissing: // which its handler says
		return true
	case permission == "storage.objects.get" && bucket != nil && !dig[bool](bucket, "iamConfiguration.uniformBucketLevelAccess.enabled"):
		return c.may(r.caller, permission, on) || c.may(r.caller, "storage.objects.create", on) // by the object's ACL
	}
	return c.may(r.caller, permission, on)
}

// resource returns the bucket or the secret that a call is about, or "".
func (r call) resource() string {
	if _, rest, ok := strings.Cut(r.path, "/storage/v1/b/"); ok {
		bucket, _, _ := strings.Cut(rest, "/")
		return bucket
	}
	if strings.Contains(r.path, "/secrets/") {
		return "projects/" + Project + "/secrets/" + r.args[1]
	}
	return ""
}

// countedAgainstQuotaProject lists the APIs that a person can call only with a quota project, in which they must be enabled.
var countedAgainstQuotaProject = []string{"cloudresourcemanager.googleapis.com", "iam.googleapis.com", "serviceusage.googleapis.com"}

// checkConsumer refuses a call whose API is off in the project that it counts against. Any other project than this one has none on.
func (c *Cloud) checkConsumer(service string, r call) (refusal, bool) {
	disabled := func(consumer string) refusal {
		return refusal{http.StatusForbidden, "This API has not been used in project " + consumer + " before or it is disabled.", "SERVICE_DISABLED", consumer}
	}
	needsOne := r.caller == User && slices.Contains(countedAgainstQuotaProject, service)
	switch {
	case r.quotaProject == Project && !c.may(r.caller, "serviceusage.services.use", ""):
		return refusal{http.StatusForbidden, "Caller does not have required permission to use project " + Project + ".", "USER_PROJECT_DENIED", Project}, true
	case needsOne && r.quotaProject == "":
		said := "Your application is authenticating by using local Application Default Credentials. The " + service + " API requires a quota project, which is not set by default."
		return refusal{http.StatusForbidden, said, "SERVICE_DISABLED", "764086051850"}, true
	case needsOne && r.quotaProject != Project:
		return disabled(r.quotaProject), true
	case slices.Contains(c.Disabled, service) && r.quotaProject == Project:
		return disabled(Project), true
	case slices.Contains(c.Disabled, service):
		return disabled(Number), true
	}
	return refusal{}, false
}

func testPermissions(c *Cloud, r call) any {
	asked := r.query["permissions"]
	for _, name := range dig[[]any](r.body, "permissions") {
		asked = append(asked, name.(string))
	}
	for _, name := range asked {
		if !isPermission(name) {
			c.t.Errorf("there is no permission %s", name)
		}
	}
	return object{"permissions": slices.DeleteFunc(asked, func(name string) bool { return !c.may(r.caller, name, r.resource()) })}
}

func getPolicy(c *Cloud, r call) any {
	var bindings []any
	for _, g := range c.grants {
		member := "serviceAccount:" + g.email
		if g.email == UserEmail {
			member = "user:" + g.email
		}
		if g.on == r.resource() {
			bindings = append(bindings, object{"role": "roles/" + g.role, "members": []string{member}})
		}
	}
	return object{"bindings": bindings}
}

func setSecretsPolicy(c *Cloud, r call, name string) any {
	for _, binding := range dig[[]any](r.body, "policy.bindings") {
		for _, member := range dig[[]any](binding, "members") {
			c.grant(strings.TrimPrefix(member.(string), "serviceAccount:"), name, []string{dig[string](binding, "role")}, true)
		}
	}
	return object{}
}

func init() {
	maps.Copy(handlers, map[string]handler{
		"cloudresourcemanager.projects.get":                {"resourcemanager.projects.get", constant(object{"name": "projects/" + Number, "parent": Organisation})},
		"cloudresourcemanager.projects.testIamPermissions": {"", testPermissions},
		"cloudresourcemanager.projects.getIamPolicy":       {"resourcemanager.projects.getIamPolicy", getPolicy},
		"storage.buckets.testIamPermissions":               {"", testPermissions},
		"storage.buckets.getIamPolicy": {"storage.buckets.getIamPolicy", func(c *Cloud, r call) any {
			if c.things["bucket "+r.resource()] == nil {
				return refuse(http.StatusNotFound, "The specified bucket does not exist.")
			}
			return getPolicy(c, r)
		}},
		"iam.projects.serviceAccounts.getIamPolicy": {"iam.serviceAccounts.getIamPolicy", constant(object{})},
		"iam.projects.serviceAccounts.testIamPermissions": {"", func(c *Cloud, r call) any {
			switch {
			case tokens[r.last()] != "":
				return testPermissions(c, r)
			case r.args[0] == "-": // with no project named, Google does not tell what exists
				return refuse(http.StatusForbidden, "The caller does not have permission")
			}
			return refuse(http.StatusNotFound, "Unknown service account")
		}},
		"iam.roles.get": {"", func(_ *Cloud, r call) any { return object{"includedPermissions": roles[r.last()]} }},
	})
}
