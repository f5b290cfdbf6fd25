package client

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"

	"golang.org/x/crypto/ssh"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/safefile"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/runner/attach"
	"github.com/sortie/sortie/internal/store"
)

// OpenSSH talks to a node's attach server itself, through a proxy. A server's key lasts for one attempt, and an entry in
// ssh's config for much longer. So before each connection the proxy tells each side the other's key, by way of the run's folder.

// An Identity is the key with which OpenSSH on this machine gets into runs.
type Identity struct {
	// File holds the private key.
	File string
	// KeyName is what a run's folder knows it by.
	KeyName string
}

// SSHDir is the folder of the files that sortie keeps for OpenSSH.
func (c *Client) SSHDir() string { return filepath.Join(c.Home.State, "ssh") }

// EnsureIdentity returns the identity, which it makes the first time.
func (c *Client) EnsureIdentity() (Identity, error) {
	file := filepath.Join(c.SSHDir(), "id_ed25519")
	data, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		if err := createKey(file); err != nil && !errors.Is(err, fs.ErrExist) {
			return Identity{}, err
		}
		data, err = os.ReadFile(file)
	}
	if err != nil {
		return Identity{}, err
	}

	signer, err := ssh.ParsePrivateKey(data)
	if err != nil {
		return Identity{}, problem.Errorf(problem.DamagedFile, "%s is not a key that sortie can use: %w", file, err).
			WithFix("remove it, and sortie makes another")
	}
	return Identity{File: file, KeyName: attach.KeyName(signer.PublicKey())}, nil
}

func createKey(file string) error {
	_, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return err
	}
	block, err := ssh.MarshalPrivateKey(private, "sortie")
	if err != nil {
		return err
	}
	return safefile.Create(file, bytes.NewReader(pem.EncodeToMemory(block)), 0o600)
}

// CheckReachable fails if sortie never has a path to the location's node.
func (l Location) CheckReachable(ctx context.Context) error {
	if !l.plan.Target.Traits.HidesNodes() {
		return nil
	}
	view, err := l.run.Status(ctx)
	if err != nil {
		return err
	}
	return l.reach(ctx, view, func(conn net.Conn, _ attach.Endpoint) error { return conn.Close() })
}

// A Proxy is what OpenSSH gives the program that carries its connection.
type Proxy struct {
	// KeyName is that of the identity to let in.
	KeyName string
	// KnownHosts is the file in which OpenSSH will look for the server's key.
	KnownHosts string
	In         io.Reader
	Out        io.Writer
}

// CarrySSH joins OpenSSH to the location's attach server, until either hangs up.
func (l Location) CarrySSH(ctx context.Context, proxy Proxy) error {
	var conn net.Conn
	var server attach.Endpoint
	_, err := l.reachWhenReady(ctx, func(opened net.Conn, at attach.Endpoint) error {
		conn, server = opened, at
		return nil
	})
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := l.exchangeKeys(ctx, server, proxy); err != nil {
		return err
	}

	// However a copy ends, both sides see a closed connection, and ssh says so.
	go func() {
		defer conn.Close()
		_, _ = io.Copy(conn, proxy.In)
	}()
	_, _ = io.Copy(proxy.Out, conn)
	return nil
}

func (l Location) exchangeKeys(ctx context.Context, server attach.Endpoint, proxy Proxy) error {
	if !server.IsStandard {
		return problem.Errorf(problem.ShellClosed, "run %s was started by an earlier sortie, and lets no ssh in", l.plan.ID).
			WithFix("`sortie shell %s` opens a shell in it", l.plan.ID)
	}
	connection, err := l.run.connect()
	if err != nil {
		return err
	}
	authorized := run.Folder(l.plan.ID).AuthorizedKey(proxy.KeyName)
	if err := connection.Store().Put(ctx, authorized, store.Bytes(nil)); err != nil {
		return err
	}

	// The file is this entry's alone, so its one key stands for any name.
	line := append([]byte("* "), ssh.MarshalAuthorizedKey(server.HostKey())...)
	return safefile.Write(proxy.KnownHosts, bytes.NewReader(line), 0o600)
}
