package gce

import (
	"cmp"
	"context"
	"slices"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/cloud/google"
	"github.com/sortie/sortie/internal/cloud/google/machine"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
)

// An ubuntu is a release's image families: the plain one, and the one with NVIDIA's driver.
type ubuntu struct{ plain, withDriver string }

var (
	usualUbuntu = ubuntu{
		plain:      "projects/ubuntu-os-cloud/global/images/family/ubuntu-2404-lts-amd64",
		withDriver: "projects/deeplearning-platform-release/global/images/family/common-cu129-ubuntu-2404-nvidia-580",
	}
	// TPUs run 22.04, and Ray refuses a cluster whose nodes have different Pythons.
	ubuntuOfTPUs = ubuntu{
		plain:      "projects/ubuntu-os-cloud/global/images/family/ubuntu-2204-lts",
		withDriver: "projects/deeplearning-platform-release/global/images/family/common-cu129-ubuntu-2204-nvidia-580",
	}
)

// ownImage returns the boot image that the job or the target names, or "".
func ownImage(p *plan.Plan, role *plan.Role) string {
	return cmp.Or(role.Resources.BootImage, settingsOf(p).BootImage)
}

// bootImage returns the path of the image of a role's VMs. The keeper's role has no name.
func bootImage(p *plan.Plan, role *plan.Role, t machine.Type) string {
	if own := ownImage(p, role); own != "" {
		return qualify(own, "projects/"+settingsOf(p).Project+"/global/images")
	}
	release := usualUbuntu
	if p.WantsTPUs() && role.Name != "" {
		release = ubuntuOfTPUs
	}
	if t.HasGPUs() {
		return release.withDriver
	}
	return release.plain
}

// bootImages lists those that a request names.
func bootImages(r backend.Request) []string {
	orders, _ := ordersOf(r) // Draft has just written them.
	var images []string
	for _, o := range orders {
		if o.vm != nil {
			images = append(images, o.vm.Disks[0].InitializeParams.SourceImage)
		}
	}
	slices.Sort(images)
	return slices.Compact(images)
}

var imagePath = text.Pattern(`(?:projects/([^/]+)/)?global/images/(family/)?([^/]+)$`)

// checkImage looks an image up, since Google retires them.
func (b *Backend) checkImage(ctx context.Context, image string) problem.List {
	parts := imagePath().FindStringSubmatch(image)
	if parts == nil {
		return problem.List{problem.Errorf(problem.CloudRequestInvalid, "%s is not the path of a boot image", image).
			WithFix("write projects/PROJECT/global/images/NAME, or projects/PROJECT/global/images/family/FAMILY")}
	}
	project := cmp.Or(parts[1], b.Project.ID)
	probe := b.Project.API.ProbeImage
	if parts[2] != "" {
		probe = b.Project.API.ProbeImageFamily
	}

	err := probe(ctx, project, parts[3])
	if google.IsMissing(err) {
		return problem.List{problem.Errorf(problem.CloudRequestInvalid, "there is no boot image %s", image).
			WithFix("give the target a boot_image that is based on Ubuntu; `gcloud compute images list` shows the public ones")}
	}
	return google.Unchecked(err, b.Project.ID, "the boot image "+image)
}
