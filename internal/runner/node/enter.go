package node

import (
	"bytes"
	"context"
	"errors"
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
	dirstore "github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/internal/store/secret"
	"github.com/sortie/sortie/internal/store/workspace"
)

// A node with an image runs whole inside its container, and takes its orders over
// its own link. So nothing depends on an engine passing on signals or variables.
const (
	runnerInside = "/.sortie/runner"
	// handover is a file in the container's /tmp that holds the node's variables.
	handover = ".sortie-variables"
)

func (c Config) inside() bool { return c.Box != "" }

// enter runs the node, whose flags are args, in its role's image.
func enter(evicted context.Context, c Config, args []string) error {
	ctx, self := context.WithoutCancel(evicted), c.Plan.Nodes()[c.Number]
	defer context.AfterFunc(evicted, func() { c.tell(ctx, run.Imposed(run.ReasonNodeLost, "the runner of %s was sent TERM", self)) })()
	box, err := c.makePrivateDir()
	if err == nil {
		err = c.runInside(ctx, box, args)
	}
	process.StopAll(time.Second)
	if err != nil {
		p := problem.First(err)
		c.tell(ctx, run.Imposed(run.ReasonSetupFailed, "the container of %s did not start: %s", self, p.Message))
	}
	ClearUp(c.Plan, c.Number)
	return err
}

// tell gives the leader the failure of a node that has no link of its own.
func (c Config) tell(ctx context.Context, o run.Outcome) {
	if conn, err := c.Key.Dial(ctx, c.Leader, c.Plan.Limits.Silence); err == nil {
		defer conn.Close()
		conn.Send(link.Message{Kind: link.Failed, Node: c.Number, Outcome: o})
		_, _ = conn.Receive() // until the leader, having heard, hangs up
	}
}

func (c Config) runInside(ctx context.Context, dir string, args []string) error {
	role := c.Plan.Nodes()[c.Number].Role
	supplies, err := provision.Read(ctx, c.Store, c.Plan, c.Plan.Nodes()[c.Number])
	if err != nil {
		return err
	}
	secrets, err := secret.Read(ctx, c.Store, run.Folder(c.Plan.ID).Secrets())
	if err != nil {
		return err
	}
	host, err := provision.HostEnviron(ctx, shell.Current().With(secrets.Of(role)), c.Plan, role, dir)
	if err != nil {
		return err
	}
	host = host.With(shell.Current().Only(gpu.Visible))
	target := c.Plan.Target
	target.Engine = supplies.Engine
	engine, err := container.Find(target, role.Image, host.Without(link.KeyVariable))
	if err != nil {
		return err
	}
	runner, err := process.Self()
	if err != nil {
		return err
	}
	args = slices.Concat([]string{runnerInside, process.RunnerVerb, "node"}, args, []string{"--box", dir})
	var stored []plan.Mount
	var project string
	if shared, ok := c.Store.(dirstore.Store); ok { // a bucket is reached through the host's network
		if c.Plan.StaticRunner != "" {
			runner = shared.Path(run.RunnerDir + "/" + c.Plan.StaticRunner)
		}
		// It keeps its path, since checkpoints record paths, and nodes tell them to each other.
		folder := shared.Path(run.Folder(c.Plan.ID).Top().Root())
		stored = []plan.Mount{{Inside: folder, Host: folder}}
		project = filepath.Join(shared.Path(run.Folder(c.Plan.ID).Root()), workspace.WorkingFolder(c.Plan, c.Number))
	}
	trusted, trust := container.Trust(host)
	_, supplied := supplies.Inside(role)
	box := container.Box{Image: supplies.Image, Dir: dir, Graphics: role.Display == plan.EGLDisplay, Mounts: slices.Concat(
		[]plan.Mount{{Inside: runnerInside, Host: runner, ReadOnly: true}}, trusted, provision.HostMounts(role, project), stored, supplied)}
	box.Privileged = role.Resources.TPU != "" && c.Plan.Target.Traits.HasTPUs
	box.GPUs = countGPUs(ctx, host) > 0 && (container.UsesSIF(engine.Name) || role.Resources.GPUs > 0 || c.Plan.Target.Traits.MachinePerNode)
	cmd, err := engine.Command(box, args...)
	if err != nil {
		return err
	}

	env := container.Inherited(host).With(trust).With(shell.Environ{link.KeyVariable: string(c.Key)})
	if supplies.HostDisplay { // its socket is reached through the host's network
		server, err := display.Start(host, filepath.Join(dir, "tmp"))
		if err != nil {
			return err
		}
		env["DISPLAY"], env["XAUTHORITY"] = server["DISPLAY"], "/tmp/"+filepath.Base(server["XAUTHORITY"])
	}
	if err := os.WriteFile(filepath.Join(dir, "tmp", handover), []byte(strings.Join(env.List(), "\x00")), 0o600); err != nil {
		return err
	}
	var said bytes.Buffer
	cmd.Dir, cmd.Stdin, cmd.Stderr = dir, os.Stdin, io.MultiWriter(&said, os.Stderr)
	child, err := process.Start(cmd)
	if err != nil {
		return err
	}
	if exit := child.Wait(); exit.Code != 0 {
		return fmt.Errorf("%s %s: %s", engine.Name, exit, strings.Join(text.LastLines(said.String(), 3), "; "))
	}
	return nil
}

// TakeOver sets the variables that enter has left for the node inside.
func TakeOver() error {
	path := "/tmp/" + handover
	data, err := os.ReadFile(path)
	for name, value := range shell.Parse(strings.Split(string(data), "\x00")) {
		err = errors.Join(err, os.Setenv(name, value))
	}
	return errors.Join(err, os.Remove(path))
}
