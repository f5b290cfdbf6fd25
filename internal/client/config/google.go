package config

import (
	"cmp"
	"net/url"
	"regexp"
	"strings"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/yamlfile"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/store/gcs"
	"github.com/sortie/sortie/internal/target"
)

// Each of these ends up in an address, so its form is checked.
var (
	projectForm = text.Pattern(`^([a-z][a-z0-9.-]*:)?[a-z][a-z0-9-]*$`)
	regionForm  = text.Pattern(`^[a-z]+(-[a-z]+)+\d+$`)
	zoneForm    = text.Pattern(`^[a-z]+(-[a-z]+)+\d+-[a-z][a-z0-9]*$`)
	bucketForm  = text.Pattern(`^(gs://)?[a-z0-9][a-z0-9._-]{1,220}[a-z0-9](/[\w.-]*\w[\w.-]*)*/?$`)
	tagForm     = text.Pattern(`^[a-z]([a-z0-9-]{0,61}[a-z0-9])?$`)
	accountForm = text.Pattern(`^[\w.-]+@[\w.-]+$`)
)

func googleFields(c *target.Config) yamlfile.Fields {
	g := &c.Google
	formed := func(into *string, form func() *regexp.Regexp, what, fix string) func(yamlfile.Node) {
		return func(n yamlfile.Node) {
			if *into = strings.TrimSpace(n.Text()); !form().MatchString(*into) {
				n.Report(problem.Errorf(problem.BadValue, "%q is not %s", *into, what).WithFix("%s", fix))
			}
		}
	}
	return yamlfile.Fields{
		"project":         formed(&g.Project, projectForm, "a project's id", "give its id, such as my-project, and not its name or number"),
		"region":          formed(&g.Region, regionForm, "a region", "write one such as us-central1, with no zone's letter"),
		"zone":            formed(&g.Zone, zoneForm, "a zone", "write one such as us-west4-a"),
		"bucket":          formed(&c.Root, bucketForm, "a bucket", "write its name in lower case, or gs://name/folder"),
		"service_account": formed(&g.ServiceAccount, accountForm, "a service account", "give its e-mail address"),
		"endpoint":        func(n yamlfile.Node) { g.Endpoint = yamlfile.As(n, parseEndpoint) },
		"keeper":          func(n yamlfile.Node) { g.NoKeeper = n.OneOf("vm", "none") == "none" },
		"internal_ips":    func(n yamlfile.Node) { g.InternalOnly = n.Bool() },
		"web_access":      func(n yamlfile.Node) { g.WebAccess = n.Bool() },
		"inherited_roles": func(n yamlfile.Node) { g.InheritedRoles = n.Bool() },
		"shielded_vm":     func(n yamlfile.Node) { g.Shielded = n.Bool() },
		"network_tags":    func(n yamlfile.Node) { g.Tags = readTags(n) },
		"network":         word(&g.Network),
		"subnet":          word(&g.Subnet),
		"boot_image":      word(&g.BootImage),
		"runtime_version": word(&g.Runtime),
	}
}

func readTags(n yamlfile.Node) []string {
	tags := n.Texts()
	for _, tag := range tags {
		if !tagForm().MatchString(tag) {
			n.Report(problem.Errorf(problem.BadValue, "%q is not a network tag", tag).WithFix("write a list of names in lower-case letters, digits and hyphens"))
		}
	}
	return tags
}

func parseEndpoint(s string) (string, error) {
	if u, err := url.Parse(s); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" || u.RawQuery != "" || u.User != nil {
		return "", problem.Errorf(problem.BadValue, "%q is not a base URL", s).WithFix("write it as https://host")
	}
	return strings.TrimRight(s, "/"), nil
}

// completeCloud gives a Google target its region and its root.
func completeCloud(c *target.Config, n yamlfile.Node) {
	g := &c.Google
	switch {
	case g.Project == "":
		n.Fail("a "+c.Kind+" target needs a project", "set its project; `gcloud projects list` shows their ids")
	case c.Kind == plan.Vertex && g.Region == "":
		n.Fail("a vertex target needs a region", "set its region, such as us-central1")
	case c.Kind == plan.GCE && g.Zone == "":
		n.Fail("a gce target needs a zone", "set its zone, such as us-west4-a")
	case c.Kind == plan.GCE:
		g.Region = g.Zone[:max(0, strings.LastIndex(g.Zone, "-"))]
	}
	bucket, folder := gcs.Split(c.Root)
	if g.OwnBucket = bucket == ""; g.OwnBucket {
		bucket = gcs.DefaultName(g.Project, g.Region)
	}
	c.Root = gcs.Scheme + bucket + "/" + cmp.Or(folder, "sortie")
}
