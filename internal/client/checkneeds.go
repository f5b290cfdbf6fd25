package client

import (
	"cmp"
	"context"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/env/image"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/store/input"
	"github.com/sortie/sortie/internal/target"
)

// largeForHome is the size of image from which a home folder's quota is worth a warning.
const largeForHome = 500 * units.MB

// checkNeeds finds, on this machine, the inputs and images that the plan names. Those of a rerun are pinned already.
func (c *checker) checkNeeds(ctx context.Context) {
	for _, role := range c.Plan.Roles {
		for _, in := range role.Inputs {
			if in.Here != "" && in.Tree == "" && c.inputs[in.Here] == nil {
				c.checkInput(in)
			}
		}
		img := role.Image
		if img != nil && img.Digest == "" && img.Data.Tree == "" && c.images[*img] == nil {
			c.checkImage(ctx, *img)
		}
	}
	if site, isSite := c.connection.(*target.Site); isSite {
		c.Problems.Add(site.CheckSecrets(len(c.secrets.Encode()))...)
	}
}

func (c *checker) checkInput(in plan.Input) {
	source, err := input.List(string(in.Here))
	if err != nil {
		p := problem.First(err).
			WithFix("a path is on this machine, relative to the job file; write target:/path for one on the target")
		p.Message = "the input " + in.Name + ": " + p.Message
		c.Problems.Add(p)
		return
	}

	c.inputs[in.Here] = source
	if source.Leaving != nil {
		c.Problems.Add(problem.Warnf(problem.LinkLeavesProject,
			"these links leave the input %s, and what they lead to is not sent: %s", in.Name, text.Some(source.Leaving, 5)).
			WithFix("name the real files' folder as an input"))
	}
}

// checkImageToPull is for a platform that pulls images itself, and that sortie cannot push any to.
// It may reach registries, and hold credentials, that this machine does not.
func (c *checker) checkImageToPull(ctx context.Context, img plan.Image) {
	if img.Format != plan.Registry {
		c.Problems.Add(problem.Errorf(problem.ImagePullFailed,
			"%s runs only images that are in a registry, and %s is a file", c.target.Config.Name, img.Given).
			WithFix("push it to a registry that the cluster can reach, and name it there"))
		return
	}

	bounded, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	source, err := image.FindInRegistry(bounded, img.Given, cmp.Or(c.Report.Arch, "amd64"), c.registries())
	if err != nil {
		c.images[img] = &image.Source{}
		c.Problems.Add(problem.Warnf(problem.ImagePullFailed, "%s", problem.First(err).Message).
			WithFix("check its name; if only the cluster can reach it, all is well, and pods pull it by that name"))
		return
	}
	c.images[img] = source
	c.note("the image %s is %s", img.Given, source.Digest)
}

func (c *checker) checkImage(ctx context.Context, img plan.Image) {
	if c.pullsImagesAsNamed() {
		c.checkImageToPull(ctx, img)
		return
	}

	project := "."
	if c.tree != nil {
		project = c.tree.Dir
	}
	source, err := image.Find(ctx, img, project, cmp.Or(c.Report.Arch, "amd64"), c.registries())

	// An image that this machine cannot build is no error where the platform can.
	isAvailable := source != nil && (err == nil || source.Unbuilt)
	publisher := c.publisher()
	if isAvailable && publisher != nil && !publisher.CanPull(source.Registry, source.Public) {
		c.checkPublishing(ctx, publisher, source)
	} else if err != nil {
		c.Problems.Add(problem.From(err)...)
		return
	}

	c.images[img] = source
	if source.Digest != "" {
		c.note("the image %s is %s", img.Given, source.Digest)
	}
	if source.Size > largeForHome && c.Report.CacheInHome && c.target.Config.Traits.HasLoginNode {
		c.Problems.Add(problem.Warnf(problem.CacheInHome,
			"the image is %s, and converting it takes about three times that in your home folder on %s",
			units.Size(source.Size), c.target.Config.Name).
			WithFix("give the target a `cache` on scratch or project space"))
	}
}

// checkPublishing makes sure that the user may put an image where the platform can pull it.
func (c *checker) checkPublishing(ctx context.Context, publisher backend.Publisher, source *image.Source) {
	if problem.Has(c.Problems, problem.NoCredentials) {
		return
	}
	c.Problems.Add(publisher.CheckPush(ctx)...)
	if source.Unbuilt {
		c.Problems.Add(publisher.CheckBuild(ctx)...)
	}
}
