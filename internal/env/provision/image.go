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
func ImageKey(engine, digest string) string { return cache.Key(container.CacheKeyPart(engine), digest) }

func (w *workshop) openImage(ctx context.Context) (err error) {
	image := w.role.Image
	if w.engine, err = container.Find(w.plan.Target, image, w.host); err != nil {
		return err
	}
	name, digest := "the image "+image.Given, cmp.Or(image.Digest, image.Data.Tree)
	if image.Data.There != "" { // it is too large to hash each time, so its stamp stands for it
		path := Expand(string(image.Data.There))
		if image.Format == plan.OCIFolder {
			path = filepath.Join(path, "index.json")
		}
		info, err := os.Stat(path)
		if err != nil {
			return err
		}
		digest = cache.Key(path, info.Size(), info.ModTime().UnixNano())
	}
	if w.imageKey = ImageKey(w.engine.Name, digest); image.Format == plan.SIF {
		w.image, err = w.locate(ctx, name, image.Data)
		return err
	}
	folder, err := w.get(ctx, cache.Recipe{
		Kind: cache.Images, Key: w.imageKey, Name: name,
		Build: func(dir string) (err error) {
			var source string
			switch {
			case image.Format == plan.Registry:
			case image.Data.There == "" && image.Data.Tree == "":
				err = problem.Errorf(problem.ImagePullFailed, "%s is no longer in the cache", name).WithFix("submit the job again with `sortie run`")
			default:
				source, err = w.locate(ctx, "the file of "+name, image.Data)
			}
			if err != nil {
				return err
			}
			scratch, err := os.MkdirTemp(w.scratch, "")
			if err == nil {
				err = w.engine.Import(ctx, image, source, dir, scratch, w.log)
			}
			return toolFailure(err, "image-pull-failed", "getting "+name, "check the image's name, and that the target's cache has room for three times its size")
		},
		Usable: func(dir string) bool { _, ok := w.engine.Imported(ctx, dir); return ok },
	})
	if err == nil {
		w.image, _ = w.engine.Imported(ctx, folder)
	}
	return err
}

// tryImage makes sure that the image runs, and reports whether a display must come from the host.
func (w *workshop) tryImage(ctx context.Context) (hostDisplay bool, err error) {
	const lacksServer = 3
	script := "true"
	if w.role.Display == plan.VirtualDisplay {
		script = fmt.Sprintf("%s || exit %d", display.HasServer, lacksServer)
	}
	err = w.run(ctx, script, nil, nil)
	if failure, ok := errors.AsType[exitError](err); !ok || failure.Code != lacksServer {
		return false, toolFailure(err, "exec-format", "starting the image "+w.role.Image.Given, "it must be for this machine's architecture, and have /bin/sh")
	}
	if display.FindServer(w.host) == "" {
		return false, display.Missing("in the image or on " + w.plan.Target.Name)
	}
	return true, nil
}
