package googlecloud

import (
	"cmp"
	"net/url"
	"regexp"
	"strings"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/cloud/google"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/yamlfile"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/store/gcs"
)

// Each of these ends up in an address, so its form is checked.
var (
	projectForm = text.Pattern(`^([a-z][a-z0-9.-]*:)?[a-z][a-z0-9-]*$`)
	bucketForm  = text.Pattern(`^(gs://)?[a-z0-9][a-z0-9._-]{1,220}[a-z0-9](/[\w.-]*\w[\w.-]*)*/?$`)
	accountForm = text.Pattern(`^[\w.-]+@[\w.-]+$`)
)

// Setting returns the Read of a key that goes into a target's google.Settings.
func Setting(read func(n yamlfile.Node, s *google.Settings)) func(yamlfile.Node, *backend.Config) {
	return func(n yamlfile.Node, c *backend.Config) {
		settings := google.SettingsOf(c.Options)
		read(n, &settings)
		c.Options = settings.Into(c.Options)
	}
}

// ReadFormed reads a text that must have a form. what names it in the message.
func ReadFormed(n yamlfile.Node, form *regexp.Regexp, what, fix string) string {
	value := strings.TrimSpace(n.Text())
	if !form.MatchString(value) {
		n.Report(problem.Errorf(problem.BadValue, "%q is not %s", value, what).WithFix("%s", fix))
	}
	return value
}

// Keys are those that both of Google's kinds have.
var Keys = []backend.Key{
	{
		Name:  "project",
		Usage: "the Google Cloud project's `id`",
		Read: Setting(func(n yamlfile.Node, s *google.Settings) {
			const fix = "give its id, such as my-project, and not its name or number"
			s.Project = ReadFormed(n, projectForm(), "a project's id", fix)
		}),
	},
	{
		Name:  "bucket",
		Usage: "the `bucket` in which runs are kept (default: one that sortie makes)",
		Read: func(n yamlfile.Node, c *backend.Config) {
			c.Root = ReadFormed(n, bucketForm(), "a bucket", "write its name in lower case, or gs://name/folder")
		},
	},
	{
		Name:  "service_account",
		Usage: "the service account that jobs run as, by its `address`",
		Read: Setting(func(n yamlfile.Node, s *google.Settings) {
			s.ServiceAccount = ReadFormed(n, accountForm(), "a service account", "give its e-mail address")
		}),
	},
	{
		Name:  "inherited_roles",
		Usage: "service accounts have roles from a group, a folder or the organisation",
		Form:  backend.Switch,
		Read:  Setting(func(n yamlfile.Node, s *google.Settings) { s.InheritedRoles = n.Bool() }),
	},
}

// EndpointKey is for targets of any kind, since any may have gs:// inputs.
var EndpointKey = backend.Key{
	Name:  "endpoint",
	Usage: "a base `URL` that takes every call to Google",
	Read:  Setting(func(n yamlfile.Node, s *google.Settings) { s.Endpoint = yamlfile.As(n, parseEndpoint) }),
}

func parseEndpoint(s string) (string, error) {
	u, err := url.Parse(s)
	isBase := err == nil && u.Host != "" && u.RawQuery == "" && u.User == nil
	if !isBase || u.Scheme != "http" && u.Scheme != "https" {
		return "", problem.Errorf(problem.BadValue, "%q is not a base URL", s).WithFix("write it as https://host")
	}
	return strings.TrimRight(s, "/"), nil
}

// RequireProject refuses a target that names no project.
func RequireProject(c *backend.Config) error {
	if google.SettingsOf(c.Options).Project != "" {
		return nil
	}
	return problem.Errorf(problem.BadValue, "a %s target needs a project", c.Kind).
		WithFix("set its project; `gcloud projects list` shows their ids")
}

// CompleteRoot gives a target its bucket and its folder there, and stores its settings.
func CompleteRoot(c *backend.Config, settings google.Settings) {
	bucket, folder := gcs.Split(c.Root)
	if bucket == "" {
		settings.OwnBucket = true
		bucket = gcs.DefaultName(settings.Project, settings.Region)
	}
	c.Root = gcs.Scheme + bucket + "/" + cmp.Or(folder, "sortie")
	c.Options = settings.Into(c.Options)
}

// Place returns a target's project, and its zone or else its region.
func Place(options plan.Options) backend.Place {
	settings := google.SettingsOf(options)
	return backend.Place{Account: settings.Project, Area: cmp.Or(settings.Zone, settings.Region)}
}
