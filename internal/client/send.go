package client

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/sortie/sortie/internal/client/runnerbuild"
	"github.com/sortie/sortie/internal/env/image"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/input"
	"github.com/sortie/sortie/internal/target"
)

// sendInputs gives the target those of a role's inputs that are on this machine, and notes in the role where they are.
func (s *stager) sendInputs(ctx context.Context, role *plan.Role) error {
	for i := range role.Inputs {
		in := &role.Inputs[i]
		source := s.checked.inputs[in.Here]
		if source == nil {
			continue
		}
		data, isSent := s.sentInputs[in.Here]
		if !isSent {
			var err error
			data, err = s.sendData(ctx, "the input "+in.Name, source)
			if err != nil {
				return err
			}
			s.sentInputs[in.Here] = data
		}
		in.Tree = data.Tree
		in.File = data.File
	}
	return nil
}

func (s *stager) sendData(ctx context.Context, what string, source *input.Source) (plan.Data, error) {
	progress := s.reporter.Progress("sending "+what, source.Bytes)
	tree, sent, err := source.Send(ctx, s.connection.Cache(), s.cacheDir, progress.Add)
	closeErr := progress.Close()
	if err := errors.Join(err, closeErr); err != nil {
		return plan.Data{}, err
	}
	s.sentTrees = append(s.sentTrees, tree)
	s.reporter.Say("%s is %s; sent %s", what, units.Size(source.Bytes), units.Size(sent))
	return plan.Data{Tree: tree, File: text.Raw(source.File)}, nil
}

// sendRoleImage provides the image of one of a plan's roles, and pins it in that role.
func (s *stager) sendRoleImage(ctx context.Context, p *plan.Plan, roleIndex int) error {
	role := &p.Roles[roleIndex]
	if role.Image == nil {
		return nil
	}
	given := *role.Image
	source := s.checked.images[given]
	if source == nil { // A rerun's image is pinned already.
		return nil
	}

	pinned, isSent := s.sentImages[given]
	if !isSent {
		var err error
		pinned, err = s.provideImage(ctx, p, roleIndex, source)
		if err != nil {
			return err
		}
		s.sentImages[given] = pinned
	}
	role.Image = &pinned
	return nil
}

// provideImage builds a role's image if need be, and returns it as the target can get it.
func (s *stager) provideImage(ctx context.Context, p *plan.Plan, roleIndex int, source *image.Source) (plan.Image, error) {
	img := *p.Roles[roleIndex].Image
	if source.Build != nil {
		s.reporter.Say("building %s", img.Given)
		if err := source.Build(ctx, s.reporter.Log()); err != nil {
			return plan.Image{}, err
		}
	}

	switch {
	case s.checked.publisher() != nil:
		return s.publishImage(ctx, img, source, p.Snapshot)
	case s.checked.pullsImagesAsNamed():
		img.Ref = source.Ref
		img.Digest = source.Digest
	case source.Save != nil:
		return s.sendImageIfNeeded(ctx, img, source, s.checked.Report.Probed[roleIndex].Engine)
	case img.Data.Here != "":
		return s.sendImageFile(ctx, img, string(img.Data.Here))
	}
	return img, nil // The target has it, or gets it by itself.
}

// sendImageIfNeeded lets the target pull an image if it can do so with no credentials,
// which never leave this machine. Any other image goes through here, unless the target has it.
func (s *stager) sendImageIfNeeded(
	ctx context.Context, img plan.Image, source *image.Source, engine string,
) (plan.Image, error) {
	query := target.ImageQuery{Engine: engine, Digest: source.Digest}
	if source.Public {
		query.Ref = source.Ref
	}
	answer, err := s.connection.FindImage(ctx, query)
	if err != nil {
		return plan.Image{}, err
	}

	img.Digest = source.Digest
	img.Ref = source.Ref
	img.Data = plan.Data{}
	if answer.Reachable || answer.Cached && source.Public {
		return img, nil
	}
	img.Format = plan.DockerArchive
	if answer.Cached {
		return img, nil
	}

	s.reporter.Say("getting the image %s, to send it from here", img.Given)
	scratch, err := s.makeImageScratch()
	if err != nil {
		return plan.Image{}, err
	}
	defer os.RemoveAll(scratch)
	file := filepath.Join(scratch, "image.tar")
	if err := source.Save(ctx, file); err != nil {
		return plan.Image{}, err
	}
	return s.sendImageFile(ctx, img, file)
}

func (s *stager) sendImageFile(ctx context.Context, img plan.Image, file string) (plan.Image, error) {
	source, err := input.List(file)
	if err != nil {
		return plan.Image{}, err
	}
	img.Data, err = s.sendData(ctx, "the image "+img.Given, source)
	return img, err
}

// makeImageScratch makes a folder for an image on its way. The caller removes it.
func (s *stager) makeImageScratch() (string, error) {
	scratch := filepath.Join(s.cacheDir, "image-"+s.checked.Plan.ID)
	return scratch, os.MkdirAll(scratch, 0o700)
}

func runnerName(builder runnerbuild.Builder, arch string) string {
	return target.RunnerPrefix + builder.Hash() + "-" + arch
}

// sendRunner provides the runner where the platform starts the nodes. It also provides one for containers
// where the client itself is the runner, since the client may need the host's C library.
func (s *stager) sendRunner(ctx context.Context, p *plan.Plan) error {
	settings := s.checked.target.Config
	isForPlatform := settings.Traits.PlatformStartsNodes
	hasImage := slices.ContainsFunc(p.Roles, func(role plan.Role) bool { return role.Image != nil })
	isForContainers := hasImage && settings.Host == ""
	if !isForPlatform && !isForContainers {
		return nil
	}

	name, err := s.putRunner(ctx)
	if err != nil {
		return err
	}
	if !isForPlatform {
		p.StaticRunner = name
	}
	return nil
}

// putRunner stores the runner for the target's architecture, unless it is there, and returns its name.
func (s *stager) putRunner(ctx context.Context) (string, error) {
	builder := s.checked.client.runnerBuilder()
	arch := s.checked.Report.Arch
	name := runnerName(builder, arch)
	present, err := store.Entries(ctx, s.connection.Store(), run.RunnerDir)
	if err != nil {
		return "", err
	}
	if slices.ContainsFunc(present, func(entry store.Entry) bool { return entry.Name == name }) {
		return name, nil
	}

	binary, err := builder.Binary(ctx, arch)
	if err != nil {
		return "", err
	}
	return name, s.connection.Store().Put(ctx, run.RunnerDir+"/"+name, store.Bytes(binary))
}
