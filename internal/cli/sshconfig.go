package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
)

func newSSHConfigCommand(f *factory) *cobra.Command {
	var into plan.Process
	cmd := &cobra.Command{
		Use:   "ssh-config [RUN]",
		Short: "Print a Host entry with which ssh, scp, sftp, rsync and VS Code reach into a run",
		Long: `Print an entry for ssh's config. Its host, sortie-<name>, leads to the run's node, into its container
and its folder, with its variables. It needs no ssh to the compute nodes.

The entry of a name's newest run leads to whichever run has that name then, so it is added once.

` + runHelp,
		Example: `  sortie ssh-config dev >> ~/.ssh/config
  ssh sortie-dev nvidia-smi
  rsync -a sortie-dev:plots/ plots/`,
		Args: cobra.MaximumNArgs(1),
	}
	addProcessFlags(cmd, &into)
	return withRun(f, cmd, func(ctx context.Context, r *client.Run) error {
		return runSSHConfig(ctx, f.console, f.client, r, into)
	})
}

// An sshEntry is the JSON of `sortie ssh-config`, a public format.
type sshEntry struct {
	Host   string `json:"host"`
	Config string `json:"config"`
}

func runSSHConfig(ctx context.Context, con *console, c *client.Client, r *client.Run, into plan.Process) error {
	location, err := r.Locate(ctx, into)
	if err != nil {
		return err
	}
	if err := location.CheckReachable(ctx); err != nil {
		return err
	}
	identity, err := c.EnsureIdentity()
	if err != nil {
		return err
	}
	program, err := ownPath()
	if err != nil {
		return err
	}

	// An id stands for one run, so it is used only where the name would lead to another.
	ref := r.Entry.Run.Name
	if newest, err := findRun(ctx, c, ref); err != nil || newest.ID() != r.ID() {
		ref = r.ID()
	}
	host := hostName(r.Entry.Run.Name, into)
	proxy := proxyOptions{
		dir:        client.Here().Dir,
		keyName:    identity.KeyName,
		knownHosts: filepath.Join(c.SSHDir(), host+".known_hosts"),
		into:       into,
	}
	if os.Getenv(homeVariable) != "" { // An editor that runs ssh may not have it.
		proxy.home = c.Home.State
	}

	config, err := formatHostEntry(host, append([]string{program}, proxy.arguments(ref)...), identity.File, proxy.knownHosts)
	if err != nil {
		return err
	}
	printed := strings.TrimSuffix(config, "\n")
	if isFileWithText(con.stdout) { // The user's config may not end in a line break.
		printed = "\n" + printed
	}
	return con.printResult(printed, sshEntry{Host: host, Config: config})
}

// isFileWithText reports whether what is written goes to the end of a file that is not empty, as after the shell's >>.
func isFileWithText(w io.Writer) bool {
	file, isFile := w.(*os.File)
	if !isFile {
		return false
	}
	info, err := file.Stat()
	return err == nil && info.Mode().IsRegular() && info.Size() > 0
}

// ownPath returns where this program is. It prefers the PATH's name for it, which may be a link that outlasts an upgrade.
func ownPath() (string, error) {
	running, err := os.Executable()
	if err != nil {
		return "", err
	}
	listed, _ := exec.LookPath("sortie") // If it is not there, the Stat fails.
	listedInfo, listedErr := os.Stat(listed)
	runningInfo, runningErr := os.Stat(running)
	if listedErr == nil && runningErr == nil && filepath.IsAbs(listed) && os.SameFile(listedInfo, runningInfo) {
		return listed, nil
	}
	return running, nil
}

var notInHostName = text.Pattern(`[^A-Za-z0-9._-]+`)

// hostName gives, for example, sortie-dev, or sortie-cartpole-actor-7 for a process that was picked.
func hostName(name string, into plan.Process) string {
	host := "sortie-" + name
	if into.Role != "" {
		host += "-" + into.Role
	}
	if into.Index != 0 {
		host += "-" + strconv.Itoa(into.Index)
	}
	const longest = 200 // It is also a file's name.
	host = notInHostName().ReplaceAllString(host, "-")
	return host[:min(len(host), longest)]
}

// hostEntry has ssh refuse any host key but the one that the proxy has just got from the run's folder.
const hostEntry = `Host %s
    ProxyCommand %s
    IdentityFile "%s"
    IdentitiesOnly yes
    UserKnownHostsFile "%s"
    StrictHostKeyChecking yes
    UpdateHostKeys no
`

func formatHostEntry(host string, proxy []string, identityFile, knownHosts string) (string, error) {
	command := quoteCommand(runtime.GOOS, proxy)
	files := identityFile + " " + knownHosts
	if text.Printable(command) != command || strings.ContainsAny(files, "\"\n") || strings.Contains(files, "${") {
		return "", problem.Errorf(problem.BadValue, "ssh's config cannot hold the paths in %q", command).
			WithFix("work in a folder, and with a %s, whose names have no quotes or control characters", homeVariable)
	}

	escape := strings.NewReplacer("%", "%%").Replace
	identityFile = escape(filepath.ToSlash(identityFile))
	knownHosts = escape(filepath.ToSlash(knownHosts))
	return fmt.Sprintf(hostEntry, host, escape(command), identityFile, knownHosts), nil
}

// quoteCommand returns words as ssh's ProxyCommand takes them: for a shell, or on Windows for none.
func quoteCommand(goos string, words []string) string {
	if goos != "windows" {
		return text.Quote(words...)
	}
	var quoted []string
	for _, word := range words {
		if strings.ContainsAny(word, ` "`) {
			word = `"` + strings.ReplaceAll(word, `"`, `\"`) + `"`
		}
		quoted = append(quoted, word)
	}
	return strings.Join(quoted, " ")
}
