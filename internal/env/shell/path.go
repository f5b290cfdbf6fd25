package shell

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// An UnsetError is a variable that a path uses, and that has no value.
type UnsetError struct{ Name string }

func (e UnsetError) Error() string { return fmt.Sprintf("$%s is not set", e.Name) }

// ExpandPath makes a path absolute. It expands ~, $NAME and ${NAME}, and $$ stands for a dollar sign.
// A relative path starts at the home folder. environ is called only if the path uses a variable.
func ExpandPath(given string, environ func() (Environ, error)) (string, error) {
	expanded, err := expandVariables(given, environ)
	if err != nil {
		return "", err
	}
	if filepath.IsAbs(expanded) {
		return filepath.Clean(expanded), nil
	}

	home, err := os.UserHomeDir()
	if err != nil {
		return "", err
	}
	if expanded == "~" || strings.HasPrefix(expanded, "~/") {
		expanded = expanded[1:]
	}
	return filepath.Join(home, expanded), nil
}

// expandVariables fails if a variable is empty too, since $SCRATCH/data must never become /data.
func expandVariables(given string, environ func() (Environ, error)) (string, error) {
	var errs []error
	expanded := os.Expand(given, func(name string) string {
		if name == "$" {
			return name
		}
		env, err := environ()
		if err == nil && env[name] == "" {
			err = UnsetError{Name: name}
		}
		errs = append(errs, err)
		return env[name]
	})
	return expanded, errors.Join(errs...)
}
