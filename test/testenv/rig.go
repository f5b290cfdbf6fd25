package testenv

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
)

// A RigScript starts and ends a disposable cluster. It has the verbs "missing", "up DIR" and "down DIR".
type RigScript struct {
	// Path is from the top of the repository.
	Path string
	// Env is added to every call's variables.
	Env []string
	// Unavailable is the error on a machine that cannot run the cluster.
	Unavailable error
}

// repository asks Go for the top folder, since a test that is built with -trimpath does not know it.
var repository = sync.OnceValue(func() string {
	goMod, _ := exec.Command("go", "env", "GOMOD").Output() // Up reports a script that it cannot find.
	return filepath.Dir(string(goMod))
})

// Command returns a call of the script.
func (s RigScript) Command(args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(repository(), s.Path), args...)
	cmd.Env = append(os.Environ(), s.Env...)
	return cmd
}

// Up starts a cluster, and returns its folder. env holds the RIG_* settings that the script reads.
func (s RigScript) Up(env []string) (dir string, err error) {
	if err := s.checkMachine(); err != nil {
		return "", err
	}
	dir, err = os.MkdirTemp("/var/tmp", "sortie-rig-")
	if err != nil {
		return "", err
	}

	cmd := s.Command("up", dir)
	cmd.Env = append(cmd.Env, env...)
	if output, err := cmd.CombinedOutput(); err != nil {
		downErr := s.Down(dir) // A part of the cluster may have started.
		return "", errors.Join(fmt.Errorf("%s up: %w\n%s", s.Path, err, output), downErr)
	}
	return dir, nil
}

func (s RigScript) checkMachine() error {
	if runtime.GOOS != "linux" || os.Geteuid() != 0 {
		return s.Unavailable
	}

	// A script that is not where it should be must fail the tests, and not skip them.
	missing := s.Command("missing")
	if _, err := os.Stat(missing.Path); err != nil {
		return fmt.Errorf("finding the rig's script: %w", err)
	}
	if err := missing.Run(); err != nil {
		return s.Unavailable
	}
	return nil
}

// Down ends the cluster in a folder, and all that runs on it.
func (s RigScript) Down(dir string) error {
	if output, err := s.Command("down", dir).CombinedOutput(); err != nil {
		return fmt.Errorf("%s down: %w\n%s", s.Path, err, output)
	}
	return os.RemoveAll(dir)
}
