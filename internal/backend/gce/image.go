package gce

import (
	"cmp"
	"context"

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
		"projects/ubuntu-os-cloud/global/images/family/ubuntu-2404-lts-amd64",
		"projects/deeplearning-platform-release/global/images/family/common-cu129-ubuntu-2404-nvidia-580",
	}
	// TPUs run 22.04, and Ray refuses a cluster whose nodes have different Pythons.
	ubuntuOfTPUs = ubuntu{
		"projects/ubuntu-os-cloud/global/images/family/ubuntu-2204-lts",
		"projects/deeplearning-platform-release/global/images/family/common-cu129-ubuntu-2204-nvidia-580",
	}
)

func hasOwnImage(p *plan.Plan, r plan.Resources) bool {
	return r.BootImage != "" || google.SettingsOf(p.Target.Options).BootImage != ""
}

// bootImage returns the path of the image of a role's VMs. The keeper's role has no name.
func bootImage(p *plan.Plan, role *plan.Role, t machine.Type) string {
	g := google.SettingsOf(p.Target.Options)
	if hasOwnImage(p, role.Resources) {
		return resource(cmp.Or(role.Resources.BootImage, g.BootImage), "projects/"+g.Project+"/global/images")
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

var imagePath = text.Pattern(`(?:projects/([^/]+)/)?global/images/(family/)?([^/]+)$`)

// checkImage looks an image up, since Google retires them.
func (b *Backend) checkImage(ctx context.Context, image string) problem.List {
	parts := imagePath().FindStringSubmatch(image)
	if parts == nil {
		return problem.List{problem.Errorf(problem.CloudRequestInvalid, "%s is not the path of a boot image", image).
			WithFix("write projects/PROJECT/global/images/NAME, or projects/PROJECT/global/images/family/FAMILY")}
	}
	project, isFamily, name := cmp.Or(parts[1], b.Project.ID), parts[2] != "", parts[3]
	get := b.compute().Images.Get(project, name).Context(ctx).Do
	if isFamily {
		get = b.compute().Images.GetFromFamily(project, name).Context(ctx).Do
	}
	_, err := get()
	if google.IsMissing(err) {
		return problem.List{problem.Errorf(problem.CloudRequestInvalid, "there is no boot image %s", image).
			WithFix("give the target a boot_image that is based on Ubuntu; `gcloud compute images list` shows the public ones")}
	}
	return google.Unchecked(err, b.Project.ID, "the boot image "+image)
}
