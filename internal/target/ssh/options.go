package ssh

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/lib/trace"
)

// arguments returns the user's ssh arguments and then sortie's.
// It also returns the socket on which ssh shares that connection, or "" if it does not.
func (d Dialer) arguments(ctx context.Context, program string) (args []string, controlPath string) {
	args, controlPath = options(d.resolveConfig(ctx, program), d.Scope, socketDir(runtime.GOOS))
	if d.Unattended {
		args = append(args, "-o", "BatchMode=yes")
	}
	return slices.Concat(d.Config.SSHArgs, args), controlPath
}

// resolveConfig returns the settings that ssh would use for the host.
func (d Dialer) resolveConfig(ctx context.Context, program string) string {
	// In batch mode Debian's ssh reports a keep-alive of 300 s that no user has chosen, so this asks without it.
	args := slices.Concat([]string{"-o", "BatchMode=no"}, d.Config.SSHArgs, []string{"-G", "--", d.Config.Host})

	call := trace.Begin(trace.SSH, "ssh -G", "host", d.Config.Host)
	resolved, err := exec.CommandContext(ctx, program, args...).Output()
	call.End(err)
	return string(resolved) // If it has failed, so will the login, with a better message.
}

// sharedOnly returns the arguments for one more channel of a shared connection. Where
// ssh would log in anew instead, which may ask for a password, they make it fail.
func sharedOnly(controlPath string) []string {
	socket := strings.ReplaceAll(controlPath, "%", "%%")
	return []string{"-T", "-F", os.DevNull, "-S", socket, "-o", "ProxyCommand=false"}
}

// options adds to the configuration that `ssh -G` printed, and overrides only
// what would break a pipe. Host-key checks are never touched.
func options(resolved, scope, socketDir string) (args []string, controlPath string) {
	settings := map[string]string{}
	for line := range strings.Lines(resolved) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		settings[name] = value
	}
	isSet := func(name string) bool {
		value := settings[name]
		return value != "" && value != "none" && value != "0"
	}

	args = []string{"-T", "-x", "-o", "ClearAllForwardings=yes", "-o", "PermitLocalCommand=no"}
	if isSet("remotecommand") {
		args = append(args, "-o", "RemoteCommand=none")
	}
	if !isSet("connecttimeout") {
		args = append(args, "-o", "ConnectTimeout=30")
	}
	if !isSet("serveraliveinterval") { // This notices a link that died while the laptop slept.
		args = append(args, "-o", "ServerAliveInterval=15")
	}

	if isSet("controlpath") {
		return args, settings["controlpath"]
	}
	if socketDir == "" {
		return args, ""
	}
	// The name is short, since a socket's path holds 103 bytes on macOS, and ssh adds 17 while it binds.
	sum := sha256.Sum256([]byte(scope + resolved))
	controlPath = fmt.Sprintf("%s/%x", socketDir, sum[:10])
	args = append(args, "-o", "ControlMaster=auto", "-o", "ControlPersist=10m", "-o", "ControlPath="+controlPath)
	return args, controlPath
}

// socketDir returns a short, private folder for shared connections, or "" if there can be none.
func socketDir(goos string) string {
	if goos == "windows" { // Its ssh cannot share a connection.
		return ""
	}
	dir := ownSocketDir()
	_ = os.Mkdir(dir, 0o700) // It may exist already, and may be another user's.
	if !process.IsPrivateDir(dir) {
		return ""
	}
	return dir
}

func ownSocketDir() string { return fmt.Sprintf("/tmp/sortie-%d", os.Getuid()) }
