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
)

// arguments returns the user's ssh arguments and then sortie's, and the socket on which ssh shares that connection, if any.
func (s SSH) arguments(ctx context.Context, program string) (args []string, controlPath string) {
	// If this fails, so will the login, with a better message.
	// In batch mode Debian's ssh reports a keep-alive of 300 s that no user has chosen, so this asks without it.
	query := slices.Concat([]string{"-o", "BatchMode=no"}, s.Config.SSHArgs, []string{"-G", "--", s.Config.Host})
	resolved, _ := exec.CommandContext(ctx, program, query...).Output()
	args, controlPath = options(string(resolved), s.Scope, socketDir(runtime.GOOS))
	if s.Unattended {
		args = append(args, "-o", "BatchMode=yes")
	}
	return slices.Concat(s.Config.SSHArgs, args), controlPath
}

// sharedOnly returns the arguments for one more channel of a shared connection. Where
// ssh would log in anew instead, which may ask for a password, they make it fail.
func sharedOnly(controlPath string) []string {
	return []string{"-T", "-F", os.DevNull, "-S", strings.ReplaceAll(controlPath, "%", "%%"), "-o", "ProxyCommand=false"}
}

// options adds to the configuration that `ssh -G` printed, and overrides only
// what would break a pipe. Host-key checks are never touched.
func options(resolved, scope, socketDir string) (args []string, controlPath string) {
	settings := map[string]string{}
	for line := range strings.Lines(resolved) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		settings[name] = value
	}
	args = []string{"-T", "-x", "-o", "ClearAllForwardings=yes", "-o", "PermitLocalCommand=no"}
	unset := func(name string) bool { return slices.Contains([]string{"", "none", "0"}, settings[name]) }
	if !unset("remotecommand") {
		args = append(args, "-o", "RemoteCommand=none")
	}
	if unset("connecttimeout") {
		args = append(args, "-o", "ConnectTimeout=30")
	}
	if unset("serveraliveinterval") { // notices a link that died while the laptop slept
		args = append(args, "-o", "ServerAliveInterval=15")
	}
	switch {
	case !unset("controlpath"):
		controlPath = settings["controlpath"]
	case socketDir != "":
		// A socket's path holds 103 bytes on macOS, and ssh adds 17 while it binds.
		sum := sha256.Sum256([]byte(scope + resolved))
		controlPath = fmt.Sprintf("%s/%x", socketDir, sum[:10])
		args = append(args, "-o", "ControlMaster=auto", "-o", "ControlPersist=10m", "-o", "ControlPath="+controlPath)
	}
	return args, controlPath
}

// socketDir returns a short, private folder for shared connections, or "" if there can be none.
func socketDir(goos string) string {
	if goos == "windows" { // its ssh cannot share a connection
		return ""
	}
	dir := ownSocketDir()
	if _ = os.Mkdir(dir, 0o700); !process.IsPrivateDir(dir) {
		return ""
	}
	return dir
}

func ownSocketDir() string { return fmt.Sprintf("/tmp/sortie-%d", os.Getuid()) }
