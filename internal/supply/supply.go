// Package supply gets ready what a run needs besides its code: inputs, images
// and environments. All are kept in the target's cache and shared between runs.
package supply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/cache"
	"github.com/sortie/sortie/internal/container"
	"github.com/sortie/sortie/internal/display"
	"github.com/sortie/sortie/internal/input"
	"github.com/sortie/sortie/internal/journal"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/problem"
	"github.com/sortie/sortie/internal/process"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/secret"
	"github.com/sortie/sortie/internal/shell"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/internal/text"
)

// Supplies says where one role's needs are met, as paths of the host.
type Supplies struct {
	Engine string `json:"engine,omitempty"`
	Image  string `json:"image,omitempty"`
	// HostDisplay is set if the image has no X server, so that the host's must serve.
	HostDisplay bool                `json:"host_display,omitempty"`
	Environment string              `json:"environment,omitempty"`
	Inputs      map[string]text.Raw `json:"inputs,omitempty"`
}

// Inside returns the supplies as a container sees them, and the mounts that make it so.
func (s Supplies) Inside() (inside Supplies, mounts []plan.Mount) {
	inside, inside.Inputs = s, map[string]text.Raw{}
	if s.Environment != "" {
		inside.Environment = environmentInside
		mounts = append(mounts, plan.Mount{Inside: environmentInside, Host: s.Environment, ReadOnly: true})
	}
	for name, host := range s.Inputs {
		// It keeps its last name, whose extension a program may go by.
		m := plan.Mount{Inside: "/.sortie/inputs/" + name + "/" + filepath.Base(string(host)), Host: string(host), ReadOnly: true}
		inside.Inputs[name], mounts = text.Raw(m.Inside), append(mounts, m)
	}
	return inside, mounts
}

type stored struct {
	Roles map[string]Supplies `json:"roles"`
	// Folders lists the cache's folders that they are in.
	Folders []string `json:"folders"`
}

// InPlace reports whether Ensure has run, and all that it found is still whole.
func InPlace(ctx context.Context, s store.Store, p *plan.Plan) bool {
	var all stored
	return !p.NeedsSupplies() || store.GetJSON(ctx, s, run.Folder(p.ID).Supplies(), &all) == nil &&
		!slices.ContainsFunc(all.Folders, func(folder string) bool { return !cache.IsWhole(folder) })
}

// Read returns what Ensure found for a role.
func Read(ctx context.Context, s store.Store, p *plan.Plan, role string) (Supplies, error) {
	var all stored
	if !p.NeedsSupplies() {
		return Supplies{}, nil
	}
	err := store.GetJSON(ctx, s, run.Folder(p.ID).Supplies(), &all)
	return all.Roles[role], err
}

type builder struct {
	store   dir.Store
	plan    *plan.Plan
	cache   cache.Cache
	secrets secret.Values
	log     *os.File
	scratch string
	base    shell.Environ
	all     stored
}

// Ensure builds whatever a run needs that is not in the cache, and records where
// it all is. Its output goes to the builder's log of this attempt; 0 is before
// the submit. A failure is a problem that quotes the tool's own error.
func Ensure(ctx context.Context, s dir.Store, base shell.Environ, p *plan.Plan, attempt int) error {
	folder := run.Folder(p.ID)
	b := &builder{store: s, plan: p, base: base, all: stored{Roles: map[string]Supplies{}}}
	b.cache = cache.Cache{Store: dir.Store(p.Target.Cache), User: s.Path(folder.Root()), Say: b.say}
	var err error
	if b.secrets, err = secret.Read(ctx, s, folder.Secrets()); err != nil {
		return err
	}
	if err := os.MkdirAll(b.cache.Path(cache.Scratch), 0o700); err != nil {
		return err
	}
	if b.scratch, err = os.MkdirTemp(b.cache.Path(cache.Scratch), p.ID+"-"); err != nil {
		return err
	}
	defer func() { _ = dir.RemoveAll(b.scratch) }() // or gc does

	logKey := folder.Log(attempt, plan.Builder)
	writer, err := journal.NewWriter(s, logKey, b.scratch)
	if err != nil {
		return err
	}
	pipe, err := journal.NewPipe(b.secrets.Mask(writer), nil)
	if err != nil {
		return err
	}
	b.log = pipe.File
	for i := 0; err == nil && i < len(p.Roles); i++ {
		b.all.Roles[p.Roles[i].Name], err = b.supply(ctx, &p.Roles[i])
	}
	if closeErr := pipe.Close(); err != nil {
		return explain(err, s.Tail(logKey, 16<<10))
	} else if closeErr != nil {
		return closeErr
	}
	return store.PutJSON(ctx, s, folder.Supplies(), b.all)
}

func (b *builder) get(ctx context.Context, r cache.Recipe) (string, error) {
	folder, err := b.cache.Get(ctx, r)
	b.all.Folders = append(b.all.Folders, folder)
	return folder, err
}

func (b *builder) say(format string, args ...any) {
	fmt.Fprintf(b.log, "sortie: "+format+"\n", args...)
}

func (b *builder) supply(ctx context.Context, role *plan.Role) (s Supplies, err error) {
	s.Inputs = map[string]text.Raw{}
	for _, in := range role.Inputs {
		path, err := b.locate(ctx, "the input "+in.Name, in.Data)
		if s.Inputs[in.Name] = text.Raw(path); err != nil {
			return s, err
		}
	}
	if role.Image == nil && role.Environment == (plan.Environment{}) {
		return s, nil
	}
	w := &workshop{builder: b, role: role}
	if w.host, err = HostEnviron(ctx, b.base, b.plan, role, b.scratch); err != nil {
		return s, err
	}
	if role.Image != nil {
		if err := w.openImage(ctx); err != nil {
			return s, err
		}
		s.Engine, s.Image = w.engine.Name, w.image
		if s.HostDisplay, err = w.tryImage(ctx); err != nil {
			return s, err
		}
	}
	if role.Environment != (plan.Environment{}) {
		s.Environment, err = w.buildEnvironment(ctx)
	}
	return s, err
}

// locate returns the path of some data, which it assembles if it was sent.
func (b *builder) locate(ctx context.Context, name string, data plan.Data) (string, error) {
	if data.There != "" {
		path := Expand(string(data.There))
		_, err := os.Stat(path)
		return path, err
	}
	folder, err := b.get(ctx, cache.Recipe{Kind: cache.Inputs, Key: data.Tree, Name: name, Usable: func(dir string) bool {
		// A stat of every file is slow on a cluster, and only root writes to one by accident.
		return os.Getuid() != 0 || input.IsIntact(ctx, b.cache.Store, data.Tree, dir)
	}, Build: func(dir string) error {
		err := input.Assemble(ctx, b.cache.Store, data.Tree, dir)
		if errors.Is(err, os.ErrNotExist) {
			return problem.Errorf("file-not-found", "%s is no longer whole in the cache: %v", name, err).WithFix("submit the job again with `sortie run`, which sends what is missing")
		}
		return err
	}})
	return filepath.Join(folder, string(data.File)), err
}

// Expand makes a path on the target absolute. ~ and relative paths start from the home folder.
func Expand(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	home, _ := os.UserHomeDir()
	return filepath.Join(home, strings.TrimPrefix(path+"/", "~/"))
}

// HostEnviron returns the variables with which a role's engine and tools are
// found: those of a login, the target's setup and the role's modules.
func HostEnviron(ctx context.Context, base shell.Environ, p *plan.Plan, role *plan.Role, dir string) (shell.Environ, error) {
	steps := append(shell.Steps("target setup", p.Target.Setup), shell.Steps("setup", plan.Setup{Modules: role.Setup.Modules})...)
	return shell.Session{Login: p.Target.Kind != plan.Local, Env: base, Dir: dir, Steps: steps}.Run(ctx)
}

// A workshop builds one role's image and environment.
type workshop struct {
	*builder
	role   *plan.Role
	host   shell.Environ
	engine container.Engine
	// image is what the engine runs, and imageKey what identifies it.
	image, imageKey string
}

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
				err = problem.Errorf("image-pull-failed", "%s is no longer in the cache", name).WithFix("submit the job again with `sortie run`")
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
		script = fmt.Sprintf("command -v %s >/dev/null || exit %d", display.Server, lacksServer)
	}
	err = w.run(ctx, script, nil, nil)
	if failure, ok := errors.AsType[exitError](err); !ok || failure.Code != lacksServer {
		return false, toolFailure(err, "exec-format", "starting the image "+w.role.Image.Given, "it must be for this machine's architecture, and have /bin/sh")
	}
	if _, err := process.LookPath(display.Server, w.host["PATH"]+":/usr/bin", ""); err != nil {
		return false, display.Missing("in the image or on " + w.plan.Target.Name)
	}
	return true, nil
}
