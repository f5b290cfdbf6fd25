// Package all opens a store by its address. It is the only place that knows the schemes.
package all

import (
	"context"
	"os"
	"strings"

	"github.com/sortie/sortie/internal/cloud/aws"
	"github.com/sortie/sortie/internal/cloud/google"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/internal/store/gcs"
	"github.com/sortie/sortie/internal/store/objects"
	"github.com/sortie/sortie/internal/store/s3"
)

// Access is what it takes to reach a bucket.
type Access struct {
	// Options are the target's.
	Options plan.Options
	// Env leads to the credentials.
	Env map[string]string
	// IsSecret picks the keys whose values must not lie in a bucket.
	IsSecret func(key string) bool
}

// Open returns the store at an address: a bucket's URL, or else an absolute path. It makes no call yet.
func Open(address string, access Access) store.Store {
	switch {
	case strings.HasPrefix(address, gcs.Scheme):
		project := &google.Project{Client: connect(access), ID: google.SettingsOf(access.Options).Project}
		return gcs.Vault{Store: gcs.Open(project, address), IsSecret: access.IsSecret}
	case strings.HasPrefix(address, s3.Scheme):
		return s3.Open(aws.Connect(access.Env), address, access.IsSecret)
	}
	return dir.Store(address)
}

// IsBucket reports whether an address is a bucket's.
func IsBucket(address string) bool {
	return strings.HasPrefix(address, gcs.Scheme) || strings.HasPrefix(address, s3.Scheme)
}

var inputAddress = text.Pattern(`^(gs|s3)://[a-z0-9][a-z0-9._-]+(/.*)?$`)

// IsInput reports whether an address is a URL that ListInput takes.
func IsInput(address string) bool { return inputAddress().MatchString(address) }

// JobVariables are those that lead to an input, and that a job may set as well as its target. A name may end in *.
var JobVariables = []string{"AWS_*", "CLOUDSDK_AUTH_ACCESS_TOKEN"}

// AsOnMachine returns the variables with which an input can be tried here as a platform's machine will download it.
// Such a machine gets the user's own way to S3 only if its store, whose address is root, lies there.
// For Google, the user's account stands in for the machine's.
func AsOnMachine(root string, here map[string]string) map[string]string {
	if strings.HasPrefix(root, s3.Scheme) {
		return here
	}
	env := map[string]string{
		"AWS_CONFIG_FILE":             os.DevNull,
		"AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
		"AWS_EC2_METADATA_DISABLED":   "true",
	}
	for name, value := range here {
		if !strings.HasPrefix(name, "AWS_") {
			env[name] = value
		}
	}
	return env
}

// ListInput lists what is at a URL.
func ListInput(ctx context.Context, url string, access Access) (*objects.Folder, error) {
	if strings.HasPrefix(url, s3.Scheme) {
		return s3.ListFolder(ctx, aws.Connect(access.Env), url)
	}
	return gcs.ListFolder(ctx, connect(access), url)
}

// CheckInput fails if there is nothing at a URL, or if it cannot be listed.
func CheckInput(ctx context.Context, url string, access Access) error {
	if strings.HasPrefix(url, s3.Scheme) {
		return s3.CheckFolder(ctx, aws.Connect(access.Env), url)
	}
	return gcs.CheckFolder(ctx, connect(access), url)
}

func connect(access Access) *google.Client {
	return google.Connect(google.SettingsOf(access.Options).Endpoint, access.Env)
}
