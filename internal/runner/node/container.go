package node

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sortie/sortie/internal/env/container"
	"github.com/sortie/sortie/internal/env/display"
	"github.com/sortie/sortie/internal/env/gpu"
	"github.com/sortie/sortie/internal/env/provision"
	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/runner/link"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/internal/store/secret"
	"github.com/sortie/sortie/internal/store/workspace"
)

// A node with an image runs whole inside its container, and takes its orders over
// its own link. So nothing depends on an engine passing on signals or variables.
const (
	runnerInside = "/.sortie/runner"
	// variablesFile is a file in the container's /tmp that holds the node's variables.
	variablesFile = ".sortie-variables"
)

func (c Config) isInContainer() bool { return c.Box != "" }

// runInContainer runs the node, whose flags are args, in its role's image.
func runInContainer(evicted context.Context, c Config, args []string) error {
	ctx := context.WithoutCancel(evicted)
	self := c.planned()
	stopWatching := context.AfterFunc(evicted, func() {
		c.tellLeader(ctx, run.Imposed(run.ReasonNodeLost, "the runner of %s was sent TERM", self))
	})
	defer stopWatching()

	err := c.runEngine(ctx, args)
	process.StopAll(time.Second)
	if err != nil {
		why := problem.First(err).Message
		c.tellLeader(ctx, run.Imposed(run.ReasonSetupFailed, "the container of %s did not start: %s", self, why))
	}
	ClearUp(c.Plan, c.Number)
	return err
}

// A containerHost is what the node's process outside the container has found on its machine.
type containerHost struct {
	Config
	role *plan.Role
	// private is the folder behind the container's home and /tmp.
	private  string
	supplies provision.Supplies
	env      shell.Environ
	engine   container.Engine
}

// runEngine starts the container, and waits for it.
func (c Config) runEngine(ctx context.Context, args []string) error {
	h, err := c.openContainerHost(ctx)
	if err != nil {
		return err
	}
	certificates, trust := container.Trust(h.env)
	box, err := h.box(ctx, certificates)
	if err != nil {
		return err
	}
	argv := slices.Concat([]string{runnerInside, process.RunnerVerb, "node"}, args, []string{"--box", h.private})
	cmd, err := h.engine.Command(box, argv...)
	if err != nil {
		return err
	}
	if err := h.leaveVariables(ctx, trust); err != nil {
		return err
	}

	var stderr bytes.Buffer
	cmd.Dir = h.private
	cmd.Stdin = os.Stdin
	cmd.Stderr = io.MultiWriter(&stderr, os.Stderr)
	child, err := process.Start(cmd)
	if err != nil {
		return err
	}
	if exit := child.Wait(); exit.Code != 0 {
		return fmt.Errorf("%s %s: %s", h.engine.Name, exit, strings.Join(text.LastLines(stderr.String(), 3), "; "))
	}
	return nil
}

func (c Config) openContainerHost(ctx context.Context) (h containerHost, err error) {
	h = containerHost{Config: c, role: c.planned().Role}
	h.private, err = c.makePrivateDir()
	if err != nil {
		return h, err
	}
	h.supplies, err = provision.Read(ctx, c.Store, c.Plan, c.planned())
	if err != nil {
		return h, err
	}

	secrets, err := secret.Read(ctx, c.Store, run.Folder(c.Plan.ID).Secrets())
	if err != nil {
		return h, err
	}
	env, err := provision.HostEnviron(ctx, shell.Current().With(secrets.Of(h.role)), c.Plan, h.role, h.private)
	if err != nil {
		return h, err
	}
	h.env = env.With(shell.Current().Only(gpu.Variables...))

	where := c.Plan.Target
	where.Engine = h.supplies.Engine
	h.engine, err = container.Find(where, h.role.Image, h.env.Without(link.KeyVariable))
	return h, err
}

// box describes the container.
func (h containerHost) box(ctx context.Context, certificates []plan.Mount) (container.Box, error) {
	runner, err := process.Self()
	if err != nil {
		return container.Box{}, err
	}
	var runFolder []plan.Mount
	var project string
	if shared, ok := h.Store.(dir.Store); ok { // A bucket is reached through the host's network.
		if h.Plan.StaticRunner != "" {
			runner = shared.Path(run.RunnerDir + "/" + h.Plan.StaticRunner)
		}
		// The folder keeps its path, since checkpoints record paths, and nodes tell them to each other.
		folder := run.Folder(h.Plan.ID)
		top := shared.Path(folder.Top().Root())
		runFolder = []plan.Mount{{Inside: top, Host: top}}
		project = filepath.Join(shared.Path(folder.Root()), workspace.WorkingFolder(h.Plan, h.Number))
	}
	_, supplied := h.supplies.Inside(h.role)
	own, err := provision.HostMounts(h.role, h.env, project)
	if err != nil {
		return container.Box{}, err
	}
	image, err := h.engine.Load(ctx, h.supplies.Image, h.supplies.Archive, h.private)
	if err != nil {
		return container.Box{}, fmt.Errorf("loading its image: %w", err)
	}

	return container.Box{
		Image:          image,
		Dir:            h.private,
		GPUs:           h.gpuVendor(ctx),
		Graphics:       h.role.Display == plan.EGLDisplay,
		NetworkDevices: container.NetworkDevices(),
		SiteSettings:   true,
		Privileged:     h.role.Resources.TPU != "" && h.Plan.Target.Traits.HasTPUs,
		Mounts: slices.Concat(
			[]plan.Mount{{Inside: runnerInside, Host: runner, ReadOnly: true}},
			certificates,
			own,
			runFolder,
			supplied,
		),
	}, nil
}

// gpuVendor says whose GPUs the container is to see.
func (h containerHost) gpuVendor(ctx context.Context) container.Vendor {
	// The other engines need a toolkit for GPUs, whose absence must not fail a job that wants none.
	mayUseGPUs := container.UsesSIF(h.engine.Name) || h.role.Resources.GPUs > 0 || h.Plan.Target.Traits.MachinePerNode
	if !mayUseGPUs || gpu.Count(ctx, h.env) == 0 {
		return container.NoGPUs
	}
	if gpu.HasOnlyAMD() {
		return container.AMD
	}
	return container.NVIDIA
}

// gpusByUUID names the job's GPUs for a container of Docker's. Its daemon is outside
// the scheduler's job, so the numbers that hold inside that job would lead to other people's.
func (h containerHost) gpusByUUID(ctx context.Context) shell.Environ {
	if h.engine.Name != container.Docker || !h.Plan.Target.Traits.HasLoginNode {
		return nil
	}
	var ids []string
	for _, g := range gpu.List(ctx, h.env) {
		if !g.IsAMD {
			ids = append(ids, g.UUID)
		}
	}
	if len(ids) == 0 {
		return nil
	}
	return shell.Environ{gpu.Visible: strings.Join(ids, ",")}
}

// leaveVariables writes the file that TakeOver reads. It first starts the display, if that is the host's to run.
func (h containerHost) leaveVariables(ctx context.Context, trust shell.Environ) error {
	tmp := filepath.Join(h.private, "tmp")
	env := h.engine.Inherited(h.env).With(h.gpusByUUID(ctx)).With(trust)
	env[link.KeyVariable] = string(h.Key)
	if h.supplies.HostDisplay { // Its socket is reached through the host's network.
		server, err := display.Start(h.env, tmp)
		if err != nil {
			return err
		}
		env["DISPLAY"] = server["DISPLAY"]
		env["XAUTHORITY"] = "/tmp/" + filepath.Base(server["XAUTHORITY"])
	}
	return os.WriteFile(filepath.Join(tmp, variablesFile), []byte(strings.Join(env.List(), "\x00")), 0o600)
}

// TakeOver sets the variables that the process outside a container has left for the node inside it.
func TakeOver() error {
	file := "/tmp/" + variablesFile
	data, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	if err := os.Remove(file); err != nil { // It holds the link's key, which the job must not find.
		return err
	}
	for name, value := range shell.Parse(strings.Split(string(data), "\x00")) {
		if err := os.Setenv(name, value); err != nil {
			return err
		}
	}
	return nil
}
