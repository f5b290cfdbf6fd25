package client

import (
	"cmp"
	"context"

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

// checkNeeds finds, on this machine, the inputs and images that a plan names.
func (c *Client) checkNeeds(ctx context.Context, checked *Checked) {
	checked.sources, checked.images = map[text.Raw]*input.Source{}, map[plan.Image]*image.Source{}
	for _, role := range checked.Plan.Roles {
		for _, in := range role.Inputs {
			if in.Here != "" && in.Tree == "" && checked.sources[in.Here] == nil {
				checked.checkInput(in)
			}
		}
		// A rerun's image is pinned already.
		if img := role.Image; img != nil && img.Digest+img.Data.Tree == "" && checked.images[*img] == nil {
			c.checkImage(ctx, checked, *img)
		}
	}
	if site, ok := checked.target.(*target.Site); ok {
		checked.Problems.Add(site.CheckSecrets(len(checked.secrets.Encode()))...)
	}
}

func (checked *Checked) checkInput(in plan.Input) {
	source, err := input.List(string(in.Here))
	if err != nil {
		p := problem.First(err)
		p.Message = "the input " + in.Name + ": " + p.Message
		checked.Problems.Add(p.WithFix("a path is on this machine, relative to the job file; write target:/path for one on the target"))
		return
	}
	if checked.sources[in.Here] = source; source.Leaving != nil {
		checked.Problems.Add(problem.Warnf(problem.LinkLeavesProject, "these links leave the input %s, and what they lead to is not sent: %s", in.Name, text.Some(source.Leaving, 5)).
			WithFix("name the real files' folder as an input"))
	}
}

func (c *Client) checkImage(ctx context.Context, checked *Checked, img plan.Image) {
	project := "."
	if checked.tree != nil {
		project = checked.tree.Dir
	}
	source, err := image.Find(ctx, img, project, cmp.Or(checked.Report.Arch, "amd64"), checked.registries())
	if publisher := checked.publisher(); publisher != nil && source != nil && (err == nil || source.Unbuilt) && !publisher.CanPull(source.Registry, source.Public) {
		if err = nil; !problem.Has(checked.Problems, problem.NoCredentials) {
			checked.Problems.Add(publisher.CheckPush(ctx)...)
			if source.Unbuilt {
				checked.Problems.Add(publisher.CheckBuild(ctx)...)
			}
		}
	}
	if checked.Problems.Add(problem.From(err)...); err != nil {
		return
	}
	if checked.images[img] = source; source.Digest != "" {
		checked.Notes = append(checked.Notes, "the image "+img.Given+" is "+source.Digest)
	}
	if source.Size > largeForHome && checked.Report.CacheInHome && checked.config.Traits.HasLoginNode {
		checked.Problems.Add(problem.Warnf(problem.CacheInHome, "the image is %s, and converting it takes about three times that in your home folder on %s", units.Size(source.Size), checked.config.Name).
			WithFix("give the target a `cache` on scratch or project space"))
	}
}
