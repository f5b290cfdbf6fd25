package client

import (
	"bytes"
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"net"
	"net/url"
	"strings"
	"time"

	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/runner/attach"
)

//go:embed jupyter.sh
var jupyterScript string

// A Jupyter is a JupyterLab that runs on a node, as it describes itself.
type Jupyter struct {
	Port    int    `json:"port"`
	BaseURL string `json:"base_url"`
	Token   string `json:"token"`
	// Dir is the folder of its notebooks.
	Dir string `json:"root_dir"`
}

// Page returns the address of its first page, given where its port has been forwarded to.
func (j Jupyter) Page(origin string) string {
	page := origin + j.BaseURL + "lab"
	if j.Token == "" { // It asks for the user's password.
		return page
	}
	return page + "?token=" + url.QueryEscape(j.Token)
}

// EnsureJupyter returns the JupyterLab at a location, which it starts unless it is running.
func (f *Forwarder) EnsureJupyter(ctx context.Context, location Location) (Jupyter, error) {
	node, err := f.connectTo(ctx, location)
	if err != nil {
		return Jupyter{}, err
	}
	var stdout, stderr bytes.Buffer
	script := strings.ReplaceAll(jupyterScript, "\r\n", "\n") // git on Windows may have changed the ends of its lines.
	session := attach.Session{Index: location.Process.Index, Command: plan.Command{Script: text.Raw(script)}}
	code, err := node.Run(ctx, session, attach.Streams{Stdin: strings.NewReader(""), Stdout: &stdout, Stderr: &stderr})
	if err != nil {
		return Jupyter{}, err
	}
	if code != 0 {
		return Jupyter{}, whyNoJupyter(f.plan.ID, code, stderr.String())
	}

	var jupyter Jupyter
	if err := json.Unmarshal(stdout.Bytes(), &jupyter); err != nil {
		return Jupyter{}, fmt.Errorf("reading where JupyterLab listens: %w", err)
	}
	// It writes its record a moment before it opens its port. If it never does, the forwarder says so.
	backoff.Until(ctx, 30*time.Second, func() bool { return isListening(node, jupyter.Port) })
	return jupyter, nil
}

func whyNoJupyter(id string, code int, stderr string) error {
	const commandNotFound = 127
	if code == commandNotFound {
		return problem.Errorf(problem.CommandNotFound, "run %s has no jupyter-lab on its PATH", id).
			WithFix("add jupyterlab to the job's environment or image, and start it again")
	}
	said := strings.Join(text.LastLines(stderr, 5), "; ")
	return problem.Errorf(problem.SetupFailed, "JupyterLab did not start in run %s: %s", id, said).
		WithFix("`sortie shell %s -- jupyter-lab --show-config` shows its settings", id)
}

func isListening(node *attach.Client, port int) bool {
	near, far := net.Pipe()
	defer far.Close()
	_ = near.Close() // The connection then ends as soon as it is made.
	return node.ForwardPort(far, port) == nil
}
