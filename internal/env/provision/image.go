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

// openImage finds an engine, and makes the role's image ready for it to run.
func (b *roleBuilder) openImage(ctx context.Context) (err error) {
	image := b.role.Image
	b.engine, err = container.Find(b.plan.Target, image, b.host)
	if err != nil {
		return err
	}
	digest, err := digestOf(image)
	if err != nil {
		return err
	}
	b.imageKey = ImageKey(b.engine.Name, digest)

	name := "the image " + image.Given
	if image.Format == plan.SIF {
		b.image, err = b.locate(ctx, name, image.Data)
		return err
	}
	folder, err := b.get(ctx, cache.Recipe{
		Kind:  cache.Images,
		Key:   b.imageKey,
		Name:  name,
		Build: func(dir string) error { return b.importImage(ctx, name, dir) },
		Usable: func(dir string) bool {
			_, isUsable := b.engine.Imported(ctx, dir)
			return isUsable
		},
	})
	if err != nil {
		return err
	}
	b.image, _ = b.engine.Imported(ctx, folder)
	return nil
}

// digestOf identifies an image's content.
func digestOf(image *plan.Image) (string, error) {
	if image.Data.There == "" {
		return cmp.Or(image.Digest, image.Data.Tree), nil
	}

	// A file on the target is too large to hash each time, so its size and time stand for it.
	path := Expand(string(image.Data.There))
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
		err = b.engine.Import(ctx, b.role.Image, source, dir, scratch, b.log)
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
