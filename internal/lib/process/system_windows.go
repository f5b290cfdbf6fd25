package process

import (
	"errors"
	"os"
	"syscall"
)

// Windows runs the client and never the runner; this file lets the two share packages.

func newSession() *syscall.SysProcAttr         { return nil }
func newTerminalSession() *syscall.SysProcAttr { return nil }
func kill(int, syscall.Signal) error           { return errors.ErrUnsupported }
func signalName(syscall.Signal) string         { return "" }
func table() []info                            { return nil }
func lookup(int) (info, bool)                  { return info{}, false }

// SignalNumber is 0: there are no signals.
func SignalNumber(string) syscall.Signal { return 0 }

// TryLock is unsupported.
func TryLock(*os.File) (bool, error) { return false, errors.ErrUnsupported }

// IsPrivateDir is false: there are no Unix permissions to judge by.
func IsPrivateDir(string) bool { return false }

func environment(int) []byte { return nil }
