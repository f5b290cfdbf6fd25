package provision

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/sortie/sortie/internal/env/container"
	"github.com/sortie/sortie/internal/env/display"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/store/cache"
)

// ImageKey is the key in the cache of an image that an engine has imported.
func ImageKey(engine, digest string) string {
	return cache.Key(container.CacheKeyPart(engine), digest)
}

// addImage makes the role's image ready to run, if it has one.
func (b *roleBuilder) addImage(ctx context.Context, s *Supplies) (err error) {
	image := b.role.Image
	if image == nil {
		return nil
	}
	if !b.plan.Engages(b.role) { // The platform has started this process in the image.
		b.imageKey = cmp.Or(image.Digest, image.Given)
		return nil
	}

	b.engine, err = container.Find(b.plan.Target, image, b.limits().With(b.host))
	if err != nil {
		return err
	}
	s.Engine = b.engine.Name
	s.Image, s.Archive, err = b.getImage(ctx)
	if err != nil {
		return err
	}
	if err := b.loadImage(ctx, *s); err != nil {
		return err
	}
	s.HostDisplay, err = b.tryImage(ctx)
	return err
}

// getImage returns the role's image as the engine has imported it, and the archive of it if there is one.
func (b *roleBuilder) getImage(ctx context.Context) (imported, archive string, err error) {
	image := b.role.Image
	digest, err := b.digestOf(image)
	if err != nil {
		return "", "", err
	}
	b.imageKey = ImageKey(b.engine.Name, digest)

	name := "the image " + image.Given
	if image.IsEngineFile() {
		imported, err = b.locate(ctx, name, image.Data)
		return imported, "", err
	}
	folder, err := b.get(ctx, cache.Recipe{
		Kind:   cache.Images,
		Key:    b.imageKey,
		Name:   name,
		Build:  func(dir string) error { return b.importImage(ctx, name, dir) },
		Usable: func(dir string) bool { return b.engine.IsUsable(ctx, dir) },
	})
	if err != nil {
		return "", "", err
	}
	imported, archive = b.engine.Imported(folder)
	return imported, archive, nil
}

// loadImage lets the builder run the image itself, which another machine may have imported.
func (b *roleBuilder) loadImage(ctx context.Context, s Supplies) error {
	scratch, err := os.MkdirTemp(b.scratch, "")
	if err != nil {
		return err
	}
	b.image, err = b.engine.Load(ctx, s.Image, s.Archive, scratch)
	if err != nil {
		return problem.Errorf(problem.ImagePullFailed, "loading the image %s failed: %w", b.role.Image.Given, err).
			WithFix("check that the engine's storage has room for it")
	}
	return nil
}

// digestOf identifies an image's content.
func (b *roleBuilder) digestOf(image *plan.Image) (string, error) {
	if image.Data.There == "" {
		return cmp.Or(image.Digest, image.Data.Tree), nil
	}

	// A file on the target is too large to hash each time, so its size and time stand for it.
	path, err := b.expand(image.Data.There)
	if err != nil {
		return "", err
	}
	if image.Format == plan.OCIFolder {
		path = filepath.Join(path, "index.json")
	}
	info, err := os.Stat(path)
	if err != nil {
		return "", err
	}
	return cache.Key(path, info.Size(), info.ModTime().UnixNano()), nil
}

// importImage has the engine import the role's image into a folder of the cache.
func (b *roleBuilder) importImage(ctx context.Context, name, dir string) error {
	source, err := b.imageFile(ctx, name)
	if err != nil {
		return err
	}
	scratch, err := os.MkdirTemp(b.scratch, "")
	if err == nil {
		request := container.ImportRequest{Image: b.role.Image, Source: source, Dir: dir, Scratch: scratch, Log: b.log}
		err = b.engine.Import(ctx, request)
	}
	const fix = "check the image's name, and that the target's cache has room for three times its size"
	return toolFailure(err, problem.ImagePullFailed, "getting "+name, fix)
}

// imageFile returns the file or folder that holds the role's image, or "" if a registry does.
func (b *roleBuilder) imageFile(ctx context.Context, name string) (string, error) {
	image := b.role.Image
	switch {
	case image.Format == plan.Registry:
		return "", nil
	case image.Data.There == "" && image.Data.Tree == "":
		return "", problem.Errorf(problem.ImagePullFailed, "%s is no longer in the cache", name).
			WithFix("submit the job again with `sortie run`")
	}
	return b.locate(ctx, "the file of "+name, image.Data)
}

// tryImage makes sure that the image runs, and reports whether a display must come from the host.
func (b *roleBuilder) tryImage(ctx context.Context) (hostDisplay bool, err error) {
	const lacksServer = 3
	script := "true"
	if b.role.Display == plan.VirtualDisplay {
		script = fmt.Sprintf("%s || exit %d", display.HasServer, lacksServer)
	}
	err = b.run(ctx, script, nil, nil)
	failure, hasExited := errors.AsType[exitError](err)
	if !hasExited || failure.Code != lacksServer {
		const fix = "it must be for this machine's architecture, and have /bin/sh"
		return false, toolFailure(err, problem.ExecFormat, "starting the image "+b.role.Image.Given, fix)
	}

	if display.FindServer(b.host) == "" {
		return false, display.Missing("in the image or on " + b.plan.Target.Name)
	}
	return true, nil
}
