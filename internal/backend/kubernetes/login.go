package kubernetes

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/trace"
)

// A credential is what proves to the server who the user is.
type credential struct {
	token string
	// certificate is empty if there is none.
	certificate tls.Certificate
	// expires is zero if it lasts until the server refuses it.
	expires time.Time
}

// A login gets a context's credential when it is needed, and keeps it while it is good.
type login struct {
	context kubeContext

	mu      sync.Mutex
	current *credential
}

func (l *login) credential(ctx context.Context) (*credential, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if c := l.current; c != nil && (c.expires.IsZero() || time.Now().Before(c.expires)) {
		return c, nil
	}

	fresh, err := l.obtain(ctx)
	if err != nil {
		return nil, err
	}
	l.current = fresh
	return fresh, nil
}

// forget drops a credential that the server has refused, unless another call has replaced it already.
func (l *login) forget(refused *credential) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.current == refused {
		l.current = nil
	}
}

// certificate is a tls.Config's GetClientCertificate.
func (l *login) certificate(request *tls.CertificateRequestInfo) (*tls.Certificate, error) {
	c, err := l.credential(request.Context())
	if err != nil {
		return nil, err
	}
	return &c.certificate, nil
}

// header returns what a request must carry to be the user's.
func (l *login) header(c *credential) http.Header {
	user := l.context.user
	header := http.Header{"User-Agent": {"sortie"}}
	switch {
	case c.token != "":
		header.Set("Authorization", "Bearer "+c.token)
	case user.Username != "":
		header.Set("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username+":"+user.Password)))
	}
	if user.As != "" {
		header.Set("Impersonate-User", user.As)
		header["Impersonate-Group"] = user.AsGroups
	}
	return header
}

func (l *login) obtain(ctx context.Context) (*credential, error) {
	user := l.context.user
	fromFile, err := dataOrFile("", user.TokenFile)
	if err != nil {
		return nil, err
	}
	certificate, err := dataOrFile(user.CertData, user.CertFile)
	if err != nil {
		return nil, err
	}
	key, err := dataOrFile(user.KeyData, user.KeyFile)
	if err != nil {
		return nil, err
	}

	token := cmp.Or(strings.TrimSpace(string(fromFile)), user.Token, user.Provider.Config["id-token"])
	if user.Plugin != nil && token == "" && certificate == nil {
		return user.Plugin.run(ctx, l.context)
	}
	return newCredential(token, certificate, key)
}

func newCredential(token string, certificate, key []byte) (*credential, error) {
	if len(certificate) == 0 {
		return &credential{token: token}, nil
	}
	pair, err := tls.X509KeyPair(certificate, key)
	if err != nil {
		return nil, badKubeconfig(err)
	}
	return &credential{token: token, certificate: pair}, nil
}

// A plugin is a program that prints a credential, as those of GKE, EKS, AKS and OIDC logins do.
type plugin struct {
	APIVersion       string                         `yaml:"apiVersion"`
	Command          string                         `yaml:"command"`
	Args             []string                       `yaml:"args"`
	Env              []struct{ Name, Value string } `yaml:"env"`
	InstallHint      string                         `yaml:"installHint"`
	InteractiveMode  string                         `yaml:"interactiveMode"`
	WantsClusterInfo bool                           `yaml:"provideClusterInfo"`
}

func (p *plugin) run(ctx context.Context, kube kubeContext) (*credential, error) {
	// Its arguments stay out of the log, since they may hold a client's secret.
	call := trace.Begin(trace.Cloud, "credential-plugin", "command", filepath.Base(p.Command))
	output, err := p.command(ctx, kube).Output()
	call.End(err)

	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist):
		hint := strings.Join(strings.Fields(p.InstallHint), " ")
		return nil, problem.Errorf(problem.NoCredentials, "the kubeconfig logs in with %s, which is not installed", p.Command).
			WithFix("%s", cmp.Or(hint, "install it, as the cluster's manual says"))
	case err != nil:
		return nil, problem.Errorf(problem.NoCredentials, "the kubeconfig logs in with %s, which failed: %w", p.Command, err).
			WithFix("log in again, as the cluster's manual says")
	}
	return p.parse(output)
}

// command lets the plugin prompt, if there is a terminal.
func (p *plugin) command(ctx context.Context, kube kubeContext) *exec.Cmd {
	isInteractive := p.InteractiveMode != "Never" && term.IsTerminal(int(os.Stdin.Fd()))
	spec := object{"interactive": isInteractive}
	if p.WantsClusterInfo {
		spec["cluster"] = object{
			"server":                     kube.cluster.Server,
			"tls-server-name":            kube.cluster.ServerName,
			"insecure-skip-tls-verify":   kube.cluster.Insecure,
			"certificate-authority-data": kube.ca,
			"proxy-url":                  kube.cluster.ProxyURL,
		}
	}
	info, _ := json.Marshal(object{"apiVersion": p.APIVersion, "kind": "ExecCredential", "spec": spec}) // It is plain data.

	cmd := exec.CommandContext(ctx, p.Command, p.Args...)
	cmd.Env = append(os.Environ(), "KUBERNETES_EXEC_INFO="+string(info))
	for _, variable := range p.Env {
		cmd.Env = append(cmd.Env, variable.Name+"="+variable.Value)
	}
	cmd.Stderr = os.Stderr
	if isInteractive {
		cmd.Stdin = os.Stdin
	}
	return cmd
}

func (p *plugin) parse(output []byte) (*credential, error) {
	var answer struct {
		Status struct {
			Token                 string
			ClientCertificateData string
			ClientKeyData         string
			ExpirationTimestamp   time.Time
		}
	}
	err := json.Unmarshal(output, &answer)
	status := answer.Status
	if err != nil || status.Token == "" && status.ClientCertificateData == "" {
		return nil, problem.Errorf(problem.NoCredentials, "the kubeconfig logs in with %s, which gave no credential", p.Command).
			WithFix("log in again, as the cluster's manual says")
	}

	c, err := newCredential(status.Token, []byte(status.ClientCertificateData), []byte(status.ClientKeyData))
	if err != nil {
		return nil, err
	}
	c.expires = status.ExpirationTimestamp
	return c, nil
}
