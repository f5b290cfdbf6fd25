package client

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sortie/sortie/internal/archive"
	"github.com/sortie/sortie/internal/image"
	"github.com/sortie/sortie/internal/index"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/problem"
	"github.com/sortie/sortie/internal/snapshot"
	"github.com/sortie/sortie/internal/store/gcs"
	"github.com/sortie/sortie/internal/target"
)

// checkResources says what a plan asks for that its kind of target does not have.
func checkResources(p *plan.Plan) (problems problem.List) {
	for _, role := range p.Roles {
		r, kind := role.Resources, p.Target.Kind
		switch {
		case r.TPU == "" && r.TPUHosts == 0 && r.Runtime == "":
		case r.TPU == "":
			problems.Add(problem.Warnf("bad-value", "tpu_hosts and runtime_version are for TPUs, and %s has none", role.Name).WithFix("remove them, or add `accelerators: tpu-v2-8`"))
		case kind == plan.GCE && (r.InstanceType != "" || r.Disk > 0 || r.BootImage != ""):
			problems.Add(problem.Warnf("bad-value", "a TPU comes with its machine, so instance_type, disk_size and boot_image do not apply to %s", role.Name).WithFix("set them on the other roles only"))
		case kind == plan.Local || kind == plan.SSH:
			problems.Add(problem.Warnf("gpu-not-visible", "the job asks for tpu-%s, and will run on %s without", r.TPU, p.Target.Name).WithFix("to use TPUs, pick a gce target with --on"))
		case kind != plan.GCE:
			problems.Add(problem.Errorf("bad-value", "the job asks for tpu-%s, and sortie gets TPUs only from a gce target", r.TPU).WithFix("add one with `sortie target add tpus --kind gce --project P --zone Z`"))
		}
	}
	return problems
}

// ignoredNotes names the resources that mean nothing on a plan's target, so that one job file serves everywhere.
func ignoredNotes(p *plan.Plan) []string {
	var ignored []string
	for _, role := range p.Roles {
		r, cloud := role.Resources, p.Target.IsCloud()
		for key, applies := range map[string]bool{
			"use_spot": cloud || !r.Spot, "instance_type": cloud || r.InstanceType == "", "disk_size": cloud || r.Disk == 0,
			"boot_image": p.Target.Kind == plan.GCE || r.BootImage == "", "limits.queue": cloud || p.Limits.Queue == 0,
		} {
			if !applies {
				ignored = append(ignored, key)
			}
		}
	}
	if ignored == nil {
		return nil
	}
	return []string{"not used on " + p.Target.Name + ": " + strings.Join(slices.Compact(slices.Sorted(slices.Values(ignored))), ", ")}
}

func (checked *Checked) repository() image.Repository {
	return image.Repository{Project: checked.target.(*target.Cloud).Project, Region: checked.config.Google.Region}
}

// publish puts an image where Vertex AI can pull it, unless it is there.
func (c *Client) publish(ctx context.Context, checked *Checked, img plan.Image, source *image.Source) (_ plan.Image, err error) {
	scratch := filepath.Join(c.Home.Cache, "image-"+checked.Plan.ID)
	defer os.RemoveAll(scratch)
	switch err = os.MkdirAll(scratch, 0o700); {
	case err != nil:
	case source.VertexCanPull():
		img.Ref = source.Ref
	case source.Unbuilt:
		c.report.Say("building %s with Cloud Build, since this machine has no Podman or Docker", img.Given)
		img.Ref, err = buildInCloud(ctx, checked, string(img.Data.Here), scratch)
	default:
		c.report.Say("pushing the image %s to Artifact Registry", img.Given)
		img.Ref, err = checked.repository().Push(ctx, source, scratch)
	}
	_, img.Digest, _ = strings.Cut(img.Ref, "@")
	img.Format, img.Data = plan.Registry, plan.Data{}
	return img, err
}

// buildInCloud builds a Dockerfile with the run's snapshot as its context.
func buildInCloud(ctx context.Context, checked *Checked, dockerfile, scratch string) (string, error) {
	s, p := checked.target.Store(), checked.Plan
	const name = ".sortie.Dockerfile" // it need not be in the snapshot
	recipe, err := os.ReadFile(dockerfile)
	if err != nil {
		return "", err
	}
	entries, err := snapshot.Manifest(ctx, s, p.Snapshot)
	if err != nil {
		return "", err
	}
	root, err := os.OpenRoot(scratch)
	if err != nil {
		return "", err
	}
	defer root.Close()
	tag := p.ID + "-" + snapshot.Hash(recipe)[:8]
	key := gcs.PartDir + "/" + snapshot.Hash([]byte(tag)) + "/context.tar.gz"
	defer func() { _ = s.Delete(context.WithoutCancel(ctx), key) }() // or gc does
	if err := cmp.Or(snapshot.Unpack(ctx, s, entries, root, time.Now()), root.WriteFile(name, recipe, 0o600), archive.Put(ctx, s, key, scratch, filepath.Dir(scratch))); err != nil {
		return "", err
	}
	bucket, folder := gcs.Split(checked.config.Root)
	return checked.repository().Build(ctx, bucket, folder+"/"+key, name, tag)
}

// WarnOfStrays reports the machines that have outlived their runs: those of one entry, or any on the entries' targets.
func (c *Client) WarnOfStrays(ctx context.Context, entries []index.Entry, only string) {
	asked := map[string]bool{}
	for _, e := range entries {
		// By then every machine has met its lifetime, unless `gc` has long been needed.
		if config := c.whereIs(e); config.Kind == plan.GCE && !asked[place(config)] && (only != "" || time.Since(e.Run.Created) < 150*24*time.Hour) {
			asked[place(config)] = true
			t, _ := c.reach(config) // a cloud is opened without a call
			strays, err := t.(*target.Cloud).Strays(ctx, only)
			c.warnAll(strays, "")
			c.warnAll(err, "; machines that outlive their runs are not shown")
		}
	}
}
