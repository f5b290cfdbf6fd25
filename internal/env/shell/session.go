package shell

import (
	"bufio"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/lib/text"
)

//go:embed prelude.sh
var prelude string

// A Session runs steps in one shell and reports the variables that they leave.
type Session struct {
	// Login starts the shell as a login would. What that prints is dropped.
	Login bool
	Env   Environ
	Dir   string
	Steps []Step
	// Output takes what the steps print.
	Output *os.File
	// OnStep, if set, is called as each named step begins.
	OnStep func(name string)
	// OnStart, if set, is given the shell, whose background children live on.
	OnStart func(*process.Child)
}

// A StepError is a step that failed.
type StepError struct {
	Name string
	Exit process.Exit
	// Noise is what the login printed, if the login itself failed.
	Noise string
}

func (e *StepError) Error() string {
	if e.Noise != "" {
		return fmt.Sprintf("%s %s: %s", e.Name, e.Exit, e.Noise)
	}
	return fmt.Sprintf("`%s` %s", e.Name, e.Exit)
}

// Run runs the steps, stopping at the first that fails.
func (s Session) Run(ctx context.Context) (Environ, error) {
	scratch, err := os.MkdirTemp("", "sortie-setup-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	// A step that says `exit 0` ends only itself: the rest go on in a new shell.
	for s.Login || len(s.Steps) > 0 {
		var begun int
		if s.Env, begun, err = s.runShell(ctx, scratch); err != nil {
			return nil, err
		}
		s.Login, s.Steps = false, s.Steps[begun:]
	}
	return s.Env.Without("_", "SHLVL", "OLDPWD"), nil
}

// The shell gets the steps' output on fd 3, and reports each step's number on fd 4.
// Both move out of the way of steps that use low descriptors themselves.
func (s Session) writeScript(scratch, dumpFile string) (string, error) {
	dump, err := process.Runner("env", dumpFile)
	if err != nil {
		return "", err
	}
	var usesModules, limits string
	for _, step := range s.Steps {
		if strings.Contains(step.Script, "module") {
			usesModules = "yes"
		}
		if setsLimits().MatchString(step.Script) {
			limits = captureLimits
		}
	}
	var b strings.Builder
	fmt.Fprintf(&b, "exec >&3 2>&3 7>&4 3>&- 4>&-\necho 0 >&7\ncd %s || exit\n", text.Quote(s.Dir))
	fmt.Fprintf(&b, "sortie_modules=%s\n%s", usesModules, prelude)
	// Quiet, should a step have left `set -x` on.
	fmt.Fprintf(&b, "sortie_dump() { %s%s; }\ntrap '{ sortie_dump; } 2>/dev/null' EXIT\n", limits, text.Quote(dump...))
	b.WriteString("set -e\n[ -z \"${BASH_VERSION-}\" ] || set -o pipefail\n")
	for i, step := range s.Steps {
		file := filepath.Join(scratch, fmt.Sprintf("step-%d", i+1))
		if err := os.WriteFile(file, []byte(step.Script+"\n"), 0o600); err != nil {
			return "", err
		}
		fmt.Fprintf(&b, "{ set +x; echo %d >&7; } 2>/dev/null\n{ . %s; } 7>&-\n", i+1, text.Quote(file))
	}
	b.WriteString("{ sortie_dump; } 2>/dev/null\n")
	script := filepath.Join(scratch, "setup")
	return script, os.WriteFile(script, []byte(b.String()), 0o600)
}

func (s Session) runShell(ctx context.Context, scratch string) (env Environ, begun int, err error) {
	dumpFile := filepath.Join(scratch, "env-"+strconv.Itoa(len(s.Steps)))
	script, err := s.writeScript(scratch, dumpFile)
	if err != nil {
		return nil, 0, err
	}
	noise, err := os.Create(filepath.Join(scratch, "noise"))
	if err != nil {
		return nil, 0, err
	}
	defer noise.Close()
	progress, progressWriter, err := os.Pipe()
	if err != nil {
		return nil, 0, err
	}
	defer progress.Close()

	// In a subshell, a step's `exit` does not run the user's logout script.
	argv := s.shellCommand("( . " + text.Quote(script) + " )")
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env, cmd.Dir, cmd.Stdout, cmd.Stderr = s.Env.List(), s.Dir, noise, noise
	cmd.ExtraFiles = []*os.File{s.Output, progressWriter}
	if s.Output == nil {
		cmd.ExtraFiles[0] = noise
	}
	child, err := process.Start(cmd)
	if err != nil {
		return nil, 0, errors.Join(err, progressWriter.Close())
	}
	if s.OnStart != nil {
		s.OnStart(child)
	}
	go func() {
		child.WaitOrKill(ctx)
		// Not end of file: a daemon started by the login may hold the pipe for ever.
		_, _ = io.WriteString(progressWriter, "end\n")
		_ = progressWriter.Close()
	}()
	begun = s.follow(progress)

	exit := child.Wait()
	env, dumpErr := Load(dumpFile)
	switch {
	case ctx.Err() != nil:
		return nil, 0, ctx.Err()
	case begun < 0:
		printed, _ := os.ReadFile(noise.Name())
		said := append(text.LastLines(string(printed), 3), "its profile must not `exit` or `exec` when there is no terminal")
		return nil, 0, &StepError{"the login shell", exit, strings.Join(said, "; ")}
	case exit.Code != 0:
		return nil, 0, &StepError{Name: s.stepName(begun), Exit: exit}
	case dumpErr != nil:
		return nil, 0, fmt.Errorf("`%s` replaced the setup shell, whose variables are lost; do not use `exec` in setup", s.stepName(begun))
	}
	return env, begun, nil
}

// follow reports steps as they begin and returns how many did, or -1 if the script never ran.
func (s Session) follow(progress io.Reader) int {
	begun := -1
	for lines := bufio.NewScanner(progress); lines.Scan() && lines.Text() != "end"; {
		if n, err := strconv.Atoi(lines.Text()); err == nil && n == begun+1 && n <= len(s.Steps) {
			if begun = n; n > 0 && s.OnStep != nil && s.Steps[n-1].Name != "" {
				s.OnStep(s.Steps[n-1].Name)
			}
		}
	}
	return begun
}

func (s Session) stepName(number int) string {
	if number == 0 || s.Steps[number-1].Name == "" {
		return "setting the job's variables"
	}
	return s.Steps[number-1].Name
}

// shellCommand runs script in bash, or else sh, after the user's own profile if this is a login.
func (s Session) shellCommand(script string) []string {
	sh := Interpreter(s.Env)
	if !s.Login {
		return []string{sh, "-c", script}
	}
	// csh cannot combine -l with -c; sites that offer it set up bash's profile too.
	if own := s.Env["SHELL"]; slices.Contains([]string{"zsh", "ksh", "fish"}, filepath.Base(own)) {
		return []string{own, "-l", "-c", "exec " + text.Quote(sh, "-c", script)}
	}
	return []string{sh, "-l", "-c", script}
}

// Interpreter returns the shell that runs scripts: bash, or else sh.
func Interpreter(env Environ) string {
	if bash, err := process.LookPath("bash", env["PATH"]+":/bin:/usr/bin", ""); err == nil {
		return bash
	}
	return "/bin/sh"
}

// ScriptCommand returns the command line that runs script and stops at its first failure.
func ScriptCommand(env Environ, script string) []string {
	sh := Interpreter(env)
	if filepath.Base(sh) == "bash" {
		return []string{sh, "-e", "-o", "pipefail", "-c", script, "run"}
	}
	return []string{sh, "-e", "-c", script, "run"}
}

// LoginEnviron returns the variables of a login shell that starts from env.
func LoginEnviron(ctx context.Context, env Environ) (Environ, error) {
	return Session{Login: true, Env: env, Dir: "/"}.Run(ctx)
}
