//go:build linux

package fakegoogle

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"
)

// A pushedImage is what Artifact Registry's own API knows of an image in the registry.
type pushedImage struct {
	size    int
	updated time.Time
}

// serveRegistry notes each image that is pushed, by its name with its digest.
func (c *Cloud) serveRegistry(w http.ResponseWriter, r *http.Request) {
	if name, _, isManifest := strings.Cut(strings.TrimPrefix(r.URL.Path, "/v2/"), "/manifests/"); isManifest && r.Method == http.MethodPut {
		manifest, _ := io.ReadAll(r.Body) // the registry refuses a short one
		r.Body = io.NopCloser(bytes.NewReader(manifest))
		c.locked(func() {
			c.images[fmt.Sprintf("%s-docker.pkg.dev/%s@sha256:%x", Region, name, sha256.Sum256(manifest))] = &pushedImage{len(manifest), c.clock()}
		})
	}
	c.registry.ServeHTTP(w, r)
}

// AddImage lists an image in Artifact Registry, by its name with its digest. It cannot be pulled.
func (c *Cloud) AddImage(name string, size int) {
	c.locked(func() { c.images[name] = &pushedImage{size, c.clock()} })
}

// Images lists those in Artifact Registry, which are billed for their size.
func (c *Cloud) Images() (names []string) {
	c.locked(func() { names = slices.Sorted(maps.Keys(c.images)) })
	return names
}

func init() {
	const repositories = "artifactregistry.projects.locations.repositories."
	handlers[repositories+"dockerImages.list"] = handler{"artifactregistry.dockerimages.list", thing("/dockerImages", func(c *Cloud, r call, _ string) any {
		var all []any
		for _, name := range slices.Sorted(maps.Keys(c.images)) {
			image := c.images[name]
			all = append(all, object{"uri": name, "imageSizeBytes": itoa(image.size), "updateTime": image.updated.Format(time.RFC3339Nano)})
		}
		return page(r, "dockerImages", all)
	})}
	handlers[repositories+"packages.versions.delete"] = handler{"artifactregistry.versions.delete", func(c *Cloud, r call) any {
		name := fmt.Sprintf("%s-docker.pkg.dev/%s/%s/%s@%s", r.args[1], r.args[0], r.args[2], r.args[3], r.args[4])
		switch {
		case c.images[name] == nil:
			return notFound(name)
		case r.query.Get("force") != "true":
			return refuse(http.StatusBadRequest, "A version that is tagged cannot be deleted.")
		}
		delete(c.images, name)
		return object{}
	}}
}
