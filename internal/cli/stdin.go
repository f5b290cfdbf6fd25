package cli

import (
	"errors"
	"io"
	"os"
)

var errFolder = errors.New("it is a folder")

// openArgument opens a file that the user has named, or standard input for -. name is for messages.
func (a *app) openArgument(path string) (name string, file io.ReadCloser, err error) {
	if path == "-" {
		return "stdin", io.NopCloser(a.stdin), nil
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return "", nil, errFolder
	}
	file, err = os.Open(path)
	return path, file, err
}
