package problem

import (
	"errors"
	"io/fs"
	"syscall"
)

// IsDiskFull reports whether err says that a disk or a quota has no room.
func IsDiskFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// fromSystem gives a plain error the id and the advice that its kind allows.
func fromSystem(err error) Problem {
	switch {
	case IsDiskFull(err):
		return Errorf(DiskFull, "%w", err).WithFix("free some space there; `sortie rm` and `sortie gc` free what old runs hold")
	case errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.EROFS):
		return Errorf(PermissionDenied, "%w", err).WithFix("correct the permissions of that path, or use another")
	case errors.Is(err, fs.ErrNotExist):
		return Errorf(FileNotFound, "%w", err).WithFix("check the path")
	}
	return Errorf(Unknown, "%w", err).WithFix("try again; if it happens again, report it with the output of `sortie version`")
}
