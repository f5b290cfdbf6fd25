//go:build linux

package fakegoogle

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

func init() {
	const builds = "cloudbuild.projects.locations.builds."
	maps.Copy(handlers, map[string]handler{
		"cloudbuild.projects.locations.getDefaultServiceAccount": {"cloudbuild.builds.get",
			constant(object{"serviceAccountEmail": "projects/" + Project + "/serviceAccounts/" + DefaultAccount})},
		builds + "create": {"cloudbuild.builds.create", (*Cloud).createBuild},
		builds + "list": {"cloudbuild.builds.list", func(c *Cloud, r call) any {
			tag := strings.Trim(strings.TrimPrefix(r.query.Get("filter"), "tags="), `"`)
			if build := c.things[buildName(r, tag)]; build != nil {
				return object{"builds": []any{build}}
			}
			return object{}
		}},
		builds + "cancel": {"cloudbuild.builds.update", thing(":cancel", func(c *Cloud, _ call, name string) any {
			c.things[name]["status"] = "CANCELLED"
			return object{}
		})},
	})
}

// buildName names a build in the location of a call. Its id is its tag.
func buildName(r call, id string) string { return strings.TrimPrefix(r.path, "/v1/") + "/" + id }

func (c *Cloud) createBuild(r call) any {
	account := path.Base(cmp.Or(dig[string](r.body, "serviceAccount"), DefaultAccount))
	switch {
	case c.OnlyGlobalBuilds && r.last() != "global":
		return refuse(http.StatusBadRequest, "failed precondition: due to quota restrictions, cannot run builds in this region")
	case r.body["serviceAccount"] != nil && dig[string](r.body, "options.logging") != "CLOUD_LOGGING_ONLY":
		return refuse(http.StatusBadRequest, "if 'build.service_account' is specified, the build must say where its logs go")
	case !c.may(tokens[account], "storage.objects.get", dig[string](r.body, "source.storageSource.bucket")):
		return refuse(http.StatusForbidden, "could not resolve source: %s does not have storage.objects.get access to the object.", account)
	}
	id := dig[string](r.body, "tags.0")
	build := object{"id": id, "status": "WORKING", "logUrl": "the console"}
	c.things[buildName(r, id)] = build
	fail := func(kind, detail string) {
		build["status"], build["failureInfo"] = "FAILURE", object{"type": kind, "detail": detail}
	}
	switch {
	case c.SlowBuilds:
	case !c.may(tokens[account], "artifactregistry.repositories.uploadArtifacts", ""):
		fail("PUSH_NOT_AUTHORIZED", "The push was not authorized.")
	default:
		c.later(func() {
			digest, err := c.build(r.body)
			c.locked(func() {
				if err != nil {
					fail("USER_BUILD_STEP", err.Error())
					return
				}
				build["status"], build["results"] = "SUCCESS", object{"images": []any{object{"digest": digest}}}
			})
		})
	}
	return object{}
}

// BuiltDigest is that of every image that a cloud in memory builds.
const BuiltDigest = "sha256:b111"

// build runs a build's one step with Podman, and pushes the result.
func (c *Cloud) build(spec object) (digest string, err error) {
	if c.isInMemory {
		return BuiltDigest, nil
	}
	dir, err := os.MkdirTemp(c.network.disks, "")
	if err != nil {
		return "", err
	}
	tag := dig[string](spec, "images.0")
	args := []string{"-ec", `mkdir source; tar -xzC source; cd source; set -- "$0" "$@"; tag=$1; shift
		engine() { podman --root ../storage --runroot "/run/sortie-build-$$" --storage-driver vfs "$@"; }
		trap 'rm -rf "/run/sortie-build-$$"' EXIT
		engine "$@" --pull=never; engine save --output ../image.tar "$tag"`, tag}
	for _, arg := range dig[[]any](spec, "steps.0.args") {
		args = append(args, arg.(string))
	}
	source := dig[string](spec, "source.storageSource.bucket") + "/" + dig[string](spec, "source.storageSource.object")
	cmd := exec.Command("sh", args...)
	cmd.Dir, cmd.Stdin = dir, bytes.NewReader(c.Objects(source)[source])
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w: %s", err, output)
	}
	image, err := tarball.ImageFromPath(dir+"/image.tar", nil)
	if err != nil {
		return "", err
	}
	hash, err := image.Digest()
	if err != nil {
		return "", err
	}
	return hash.String(), remote.Write(c.inRegistry(tag), image, asUser)
}

var asUser = remote.WithAuth(&authn.Basic{Username: "oauth2accesstoken", Password: User})

// inRegistry returns where the simulator keeps an image of Artifact Registry's.
func (c *Cloud) inRegistry(image string) name.Reference {
	_, rest, _ := strings.Cut(image, "/")
	ref, _ := name.ParseReference(strings.TrimPrefix(c.URL, "http://") + "/" + rest) // a wrong one is not found
	return ref
}
