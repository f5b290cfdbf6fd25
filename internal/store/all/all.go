// Package all opens a store by its address. It is the only place that knows the schemes.
package all

import (
	"context"
	"strings"

	"github.com/sortie/sortie/internal/cloud/google"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/internal/store/gcs"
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
	if !IsBucket(address) {
		return dir.Store(address)
	}
	project := &google.Project{Client: connect(access), ID: google.SettingsOf(access.Options).Project}
	return gcs.Vault{Store: gcs.Open(project, address), IsSecret: access.IsSecret}
}

// IsBucket reports whether an address is a bucket's.
func IsBucket(address string) bool { return strings.HasPrefix(address, gcs.Scheme) }

var inputAddress = text.Pattern(`^gs://[a-z0-9][a-z0-9._-]+(/.*)?$`)

// IsInput reports whether an address is a URL that ListInput takes.
func IsInput(address string) bool { return inputAddress().MatchString(address) }

// An Input is the files at a URL, as they were when it was listed.
type Input struct {
	// Stamp changes whenever any of the files does.
	Stamp []string
	// File is its name, if the URL is that of a single file.
	File string
	// Download writes the files, read-only, into an empty folder.
	Download func(ctx context.Context, into string) error
}

// ListInput lists what is at a URL.
func ListInput(ctx context.Context, url string, access Access) (Input, error) {
	found, err := gcs.ListFolder(ctx, connect(access), url)
	if err != nil {
		return Input{}, err
	}
	return Input{Stamp: found.Stamp, File: found.File, Download: found.Download}, nil
}

// CheckInput fails if there is nothing at a URL, or if it cannot be listed.
func CheckInput(ctx context.Context, url string, access Access) error {
	return gcs.CheckFolder(ctx, connect(access), url)
}

func connect(access Access) *google.Client {
	return google.Connect(google.SettingsOf(access.Options).Endpoint, access.Env)
}
