// Package display gives a job something to render on, where there is no screen.
package display

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/lib/text"
)

// Server is the program behind a virtual display.
const Server = "Xvfb"

// systemFolder has the Server, also for a job whose PATH has been replaced.
const systemFolder = ":/usr/bin"

// FindServer returns the Server's path for a job with these variables, or "".
func FindServer(env shell.Environ) string {
	path, _ := process.LookPath(Server, env["PATH"]+systemFolder, "")
	return path
}

// HasServer is a command that succeeds where FindServer would, for an image in which sortie does not run yet.
const HasServer = `(PATH="$PATH` + systemFolder + `"; command -v ` + Server + ` >/dev/null)`

// Missing says that there is no Server in a place.
func Missing(where string) problem.Problem {
	return problem.Errorf(problem.NoDisplay, "`display: virtual` needs Xvfb, and there is none %s", where).
		WithFix("add the package xvfb (xorg-x11-server-Xvfb on Red Hat) and Mesa to the image, " +
			"load a module that has it, or use `display: egl`")
}

// Start starts an X server that lives until its parent stops its children. It
// keeps its files in dir, and returns the variables that lead to it.
func Start(env shell.Environ, dir string) (shell.Environ, error) {
	path := FindServer(env)
	if path == "" {
		host, _ := os.Hostname()
		return nil, Missing("on " + host)
	}
	// Anyone on the node can reach the server's socket, so it asks for a cookie.
	authority := filepath.Join(dir, "Xauthority")
	if err := os.WriteFile(authority, authorityFor(newCookie()), 0o600); err != nil {
		return nil, err
	}
	log, err := os.Create(filepath.Join(dir, "Xvfb.log"))
	if err != nil {
		return nil, err
	}
	defer log.Close()
	ready, readyWriter, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer ready.Close()

	// With -displayfd the server picks a free number itself, and says it once it is ready.
	cmd := exec.Command(path, "-displayfd", "3", "-nolisten", "tcp", "-noreset",
		"-auth", authority, "-screen", "0", "1920x1080x24")
	cmd.Env = env.With(Software).List()
	cmd.Stdout = log
	cmd.Stderr = log
	cmd.ExtraFiles = []*os.File{readyWriter}
	_, err = process.Start(cmd)
	_ = readyWriter.Close() // The server has its own copy.
	if err != nil {
		return nil, err
	}

	if err := ready.SetReadDeadline(time.Now().Add(2 * time.Minute)); err != nil {
		return nil, err
	}
	number, err := bufio.NewReader(ready).ReadString('\n')
	if err != nil {
		said, _ := os.ReadFile(log.Name())
		return nil, fmt.Errorf("the display did not start: %s", strings.Join(text.LastLines(string(said), 4), "; "))
	}
	return shell.Environ{"DISPLAY": ":" + strings.TrimSpace(number), "XAUTHORITY": authority}, nil
}

// Software makes OpenGL use Mesa's renderer, the only one that a virtual display has.
var Software = shell.Environ{"LIBGL_ALWAYS_SOFTWARE": "1", "__GLX_VENDOR_LIBRARY_NAME": "mesa"}

// EGL returns the variables that make libraries render with no X server.
func EGL(hasGPU bool) shell.Environ {
	env := shell.Environ{"PYOPENGL_PLATFORM": "egl", "MUJOCO_GL": "egl"}
	if !hasGPU { // Mesa would look for an X server.
		env["EGL_PLATFORM"] = "surfaceless"
	}
	return env
}

// hostLibraries is where Apptainer's --nv puts the host's driver, first on the library path.
const hostLibraries = "/.singularity.d/libs"

var graphicsLibrary = text.Pattern(`^lib(GL|EGL|OpenGL|glx)`)

// Unshadow returns a library path on which the host's OpenGL no longer hides the
// image's, which it seldom fits, while CUDA is still found. It may write into dir.
func Unshadow(libraryPath, dir string) (string, error) {
	libraries, _ := os.ReadDir(hostLibraries)
	if len(libraries) == 0 {
		return libraryPath, nil
	}
	kept := filepath.Join(dir, "driver")
	if err := os.Mkdir(kept, 0o700); err != nil {
		return "", err
	}
	for _, library := range libraries {
		name := library.Name()
		if graphicsLibrary().MatchString(name) {
			continue
		}
		if err := os.Symlink(filepath.Join(hostLibraries, name), filepath.Join(kept, name)); err != nil {
			return "", err
		}
	}
	return strings.ReplaceAll(libraryPath, hostLibraries, kept), nil
}
