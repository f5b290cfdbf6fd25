package shell

import (
	"bufio"
	"cmp"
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
		env, begun, err := s.runShell(ctx, scratch)
		if err != nil {
			return nil, err
		}
		s.Env = env
		s.Login = false
		s.Steps = s.Steps[begun:]
	}
	return s.Env.Without("_", "SHLVL", "OLDPWD"), nil
}

// writeScript writes the script that runs the steps and then saves the variables in dumpFile, and returns its path.
//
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
	fmt.Fprintf(&b, "sortie_dump() { %s%s; }\n", limits, text.Quote(dump...))
	// The dump's errors are dropped, since a step may have left `set -x` on.
	b.WriteString("trap '{ sortie_dump; } 2>/dev/null' EXIT\n")
	b.WriteString("set -e\n[ -z \"${BASH_VERSION-}\" ] || set -o pipefail\n")
	for i, step := range s.Steps {
		file := filepath.Join(scratch, fmt.Sprintf("step-%d", i+1))
		if err := os.WriteFile(file, []byte(step.Script+"\n"), 0o600); err != nil {
			return "", err
		}
		fmt.Fprintf(&b, "{ set +x; echo %d >&7; } 2>/dev/null\n{ . %s; } 7>&-\n", i+1, text.Quote(file))
	}
	// A step may have replaced the trap, so the end has a dump of its own. If none has, the trap need not repeat it.
	b.WriteString("{ sortie_dump; } 2>/dev/null\nsortie_dump() { :; }\n")

	script := filepath.Join(scratch, "setup")
	return script, os.WriteFile(script, []byte(b.String()), 0o600)
}

// runShell runs steps in one shell until it ends. It returns the variables that it left, and how many steps it began.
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

	exit, begun, err := s.runScript(ctx, script, noise)
	switch {
	case err != nil:
		return nil, 0, err
	case ctx.Err() != nil:
		return nil, 0, ctx.Err()
	case begun == neverRan:
		return nil, 0, loginError(exit, noise.Name())
	case exit.Code != 0:
		return nil, 0, &StepError{Name: s.stepName(begun), Exit: exit}
	}

	env, err = Load(dumpFile)
	if err != nil {
		const format = "`%s` replaced the setup shell, whose variables are lost; do not use `exec` in setup"
		return nil, 0, fmt.Errorf(format, s.stepName(begun))
	}
	return env, begun, nil
}

// runScript starts a shell on the script and waits for it. What the login prints goes to noise.
func (s Session) runScript(ctx context.Context, script string, noise *os.File) (exit process.Exit, begun int, err error) {
	progress, progressWriter, err := os.Pipe()
	if err != nil {
		return exit, 0, err
	}
	defer progress.Close()

	// In a subshell, a step's `exit` does not run the user's logout script.
	argv := s.shellCommand("( . " + text.Quote(script) + " )")
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env = s.Env.List()
	cmd.Dir = s.Dir
	cmd.Stdout = noise
	cmd.Stderr = noise
	cmd.ExtraFiles = []*os.File{cmp.Or(s.Output, noise), progressWriter}
	child, err := process.Start(cmd)
	if err != nil {
		return exit, 0, errors.Join(err, progressWriter.Close())
	}
	if s.OnStart != nil {
		s.OnStart(child)
	}

	go func() {
		child.WaitOrKill(ctx)
		// A word marks the end, since a daemon that the login has started may hold the pipe open for ever.
		_, _ = io.WriteString(progressWriter, "end\n")
		_ = progressWriter.Close()
	}()
	begun = s.follow(progress)
	return child.Wait(), begun, nil
}

// loginError describes a login that ended before it ran the script.
func loginError(exit process.Exit, noiseFile string) error {
	printed, _ := os.ReadFile(noiseFile)
	said := text.LastLines(string(printed), 3)
	said = append(said, "its profile must not `exit` or `exec` when there is no terminal")
	return &StepError{Name: "the login shell", Exit: exit, Noise: strings.Join(said, "; ")}
}

// neverRan is the count of begun steps before the script has reported its own start, as step 0.
const neverRan = -1

// follow reports steps as they begin. It returns how many did, or neverRan.
func (s Session) follow(progress io.Reader) int {
	begun := neverRan
	lines := bufio.NewScanner(progress)
	for lines.Scan() && lines.Text() != "end" {
		number, err := strconv.Atoi(lines.Text())
		if err != nil || number != begun+1 || number > len(s.Steps) {
			continue
		}
		begun = number
		if number > 0 && s.OnStep != nil && s.Steps[number-1].Name != "" {
			s.OnStep(s.Steps[number-1].Name)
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
