// Package safefile writes files that are seen whole or not at all, and files that cannot leave their folder.
package safefile

import (
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

const tempPrefix = ".sortie-tmp-"

// IsTemp reports whether a file of this name is a write in progress, or the remains of one.
func IsTemp(name string) bool { return strings.HasPrefix(name, tempPrefix) }

// TempName returns an unused name beside path.
func TempName(path string) string {
	return filepath.Join(filepath.Dir(path), tempPrefix+rand.Text()[:12])
}

// Write replaces path with the content of r, making private folders as needed.
func Write(path string, r io.Reader, perm fs.FileMode) error {
	return publish(path, r, perm, os.Rename)
}

// Create is Write for a path that must be new; otherwise it returns fs.ErrExist.
// A hard link decides, since that is atomic on NFS too. Once it returns, the name outlasts a crash of the host.
func Create(path string, r io.Reader, perm fs.FileMode) error {
	unsynced := foldersToSync(path)
	if err := publish(path, r, perm, func(temp, path string) error { return claim(temp, path, perm) }); err != nil {
		return err
	}
	for _, folder := range unsynced {
		syncFolder(folder)
	}
	return nil
}

// foldersToSync lists a file's folder, and the parent of each that has yet to be made.
func foldersToSync(path string) []string {
	folder := filepath.Dir(path)
	if _, err := os.Lstat(folder); errors.Is(err, fs.ErrNotExist) && folder != path {
		return append(foldersToSync(folder), folder)
	}
	return []string{folder}
}

// syncFolder is a variable so that a test can see it called. Windows and some network filesystems refuse, and need none.
var syncFolder = func(path string) {
	if folder, err := os.Open(path); err == nil {
		_ = folder.Sync()
		_ = folder.Close()
	}
}

// claim gives the file temp the name path, unless that is taken.
func claim(temp, path string, perm fs.FileMode) error {
	err := os.Link(temp, path)
	// NFS may resend a link that worked, and then report that the name is taken.
	if err == nil || sameFile(temp, path) {
		return nil
	}
	if !errors.Is(err, fs.ErrPermission) && !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	// Some filesystems, such as BeeGFS and exFAT, have no hard links. There the name is won first, and filled afterwards.
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
	if err != nil {
		return err
	}
	// The name is filled even if the close fails, or it would stay taken and empty.
	closeErr := f.Close()
	renameErr := os.Rename(temp, path)
	return errors.Join(closeErr, renameErr)
}

// publish writes r to a temporary file beside path, and has place put that file there.
func publish(path string, r io.Reader, perm fs.FileMode, place func(temp, path string) error) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	temp := TempName(path)
	f, err := os.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
	if err != nil {
		return err
	}
	defer os.Remove(temp)
	err = fill(f, r)
	if err := errors.Join(err, f.Close()); err != nil {
		return err
	}
	return place(temp, path)
}

func fill(f *os.File, r io.Reader) error {
	if _, err := io.Copy(f, r); err != nil {
		return err
	}
	return f.Sync()
}

func sameFile(a, b string) bool {
	infoA, errA := os.Lstat(a)
	infoB, errB := os.Lstat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}
