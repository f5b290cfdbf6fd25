package client

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/sortie/sortie/internal/env/image"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/input"
	"github.com/sortie/sortie/internal/target"
)

// sendNeeds gives the target the inputs and images that it lacks, and completes the plan with where they are.
func (c *Client) sendNeeds(ctx context.Context, checked *Checked) error {
	sentData, sentImages := map[text.Raw]plan.Data{}, map[plan.Image]plan.Image{}
	for i := range checked.Plan.Roles {
		role := &checked.Plan.Roles[i]
		for j := range role.Inputs {
			in := &role.Inputs[j]
			source := checked.sources[in.Here]
			if source == nil {
				continue
			}
			if _, sent := sentData[in.Here]; !sent {
				data, err := c.sendData(ctx, checked, "the input "+in.Name, source)
				if err != nil {
					return err
				}
				sentData[in.Here] = data
			}
			in.Tree, in.File = sentData[in.Here].Tree, sentData[in.Here].File
		}
		if role.Image == nil {
			continue
		}
		if source := checked.images[*role.Image]; source != nil {
			if _, sent := sentImages[*role.Image]; !sent {
				pinned, err := c.sendImage(ctx, checked, *role.Image, source, checked.Report.Probed[i].Engine)
				if err != nil {
					return err
				}
				sentImages[*role.Image] = pinned
			}
			role.Image = new(sentImages[*role.Image])
		}
	}
	return c.sendRunner(ctx, checked)
}

func (c *Client) sendData(ctx context.Context, checked *Checked, what string, source *input.Source) (plan.Data, error) {
	progress := c.report.Progress("sending "+what, source.Bytes)
	tree, sent, err := source.Send(ctx, checked.target.Cache(), c.Home.Cache, progress.Add)
	if err = errors.Join(err, progress.Close()); err == nil {
		c.report.Say("%s is %s; sent %s", what, units.Size(source.Bytes), units.Size(sent))
	}
	return plan.Data{Tree: tree, File: text.Raw(source.File)}, err
}

// sendImage lets the target pull an image if it can do so with no credentials,
// which never leave this machine. Any other goes through here.
func (c *Client) sendImage(ctx context.Context, checked *Checked, img plan.Image, source *image.Source, engine string) (plan.Image, error) {
	if source.Build != nil {
		c.report.Say("building %s", img.Given)
		if err := source.Build(ctx, c.report.Log()); err != nil {
			return img, err
		}
	}
	if checked.publisher() != nil {
		return c.publish(ctx, checked, img, source)
	}
	path := string(img.Data.Here)
	if source.Save != nil {
		query := target.ImageQuery{Engine: engine, Digest: source.Digest}
		if source.Public {
			query.Ref = source.Ref
		}
		answer, err := checked.target.FindImage(ctx, query)
		img.Digest, img.Ref, img.Data = source.Digest, source.Ref, plan.Data{}
		if err != nil || answer.Reachable || answer.Cached && source.Public {
			return img, err
		}
		if img.Format = plan.DockerArchive; answer.Cached {
			return img, nil
		}
		c.report.Say("getting the image %s, to send it from here", img.Given)
		dir := filepath.Join(c.Home.Cache, "image-"+checked.Plan.ID)
		path = filepath.Join(dir, "image.tar")
		defer os.RemoveAll(dir)
		if err := cmp.Or(os.MkdirAll(dir, 0o700), source.Save(ctx, path)); err != nil {
			return img, err
		}
	}
	if path == "" { // it is on the target
		return img, nil
	}
	files, err := input.List(path)
	if err == nil {
		img.Data, err = c.sendData(ctx, checked, "the image "+img.Given, files)
	}
	return img, err
}

func (c *Client) runnerName(arch string) string {
	return target.RunnerPrefix + c.runner().Hash() + "-" + arch
}

// sendRunner provides the runner for the cloud, and for containers where the client
// itself is the runner, since the client may need the host's C library.
func (c *Client) sendRunner(ctx context.Context, checked *Checked) error {
	hasImage := slices.ContainsFunc(checked.Plan.Roles, func(r plan.Role) bool { return r.Image != nil })
	if !checked.config.Traits.PlatformStartsNodes && (!hasImage || checked.config.Host != "") {
		return nil
	}
	runner, s, name := c.runner(), checked.target.Store(), c.runnerName(checked.Report.Arch)
	present, err := store.Entries(ctx, s, run.RunnerDir)
	if err == nil && !slices.ContainsFunc(present, func(e store.Entry) bool { return e.Name == name }) {
		var binary []byte
		if binary, err = runner.Binary(ctx, checked.Report.Arch); err == nil {
			err = s.Put(ctx, run.RunnerDir+"/"+name, store.Bytes(binary))
		}
	}
	if err == nil && !checked.config.Traits.PlatformStartsNodes {
		checked.Plan.StaticRunner = name
	}
	return err
}
