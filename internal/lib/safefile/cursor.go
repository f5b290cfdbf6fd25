package safefile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// FillFlags are the flags that open a file to be filled. O_NONBLOCK means nothing to
// a regular file, and spares the four calls with which Go would try it out.
const FillFlags = os.O_WRONLY | os.O_CREATE | syscall.O_NONBLOCK

// A Cursor writes many files below one folder, and nowhere else whatever their names say.
// It keeps the folder of the last file open, since an os.Root walks the
// whole path at every call. It is not for concurrent use.
type Cursor struct {
	Root *os.Root

	path   string
	folder *os.Root
}

// To returns the folder of a slash-separated name, which it makes if need be,
// and the name within it. The folder is open until the next call.
func (c *Cursor) To(name string) (folder *os.Root, base string, err error) {
	folder, base, err = c.Find(name)
	if !errors.Is(err, fs.ErrNotExist) {
		return folder, base, err
	}
	if err := c.Root.MkdirAll(c.path, 0o777); err != nil {
		return nil, base, err
	}
	return c.Find(name)
}

// Find is To for a folder that must be there already.
func (c *Cursor) Find(name string) (folder *os.Root, base string, err error) {
	name = filepath.FromSlash(name)
	if path := filepath.Dir(name); c.folder == nil || path != c.path {
		c.Close()
		c.path = path
		c.folder, err = c.Root.OpenRoot(path)
	}
	return c.folder, filepath.Base(name), err
}

// Close releases the open folder, but not Root.
func (c *Cursor) Close() {
	if c.folder != nil {
		_ = c.folder.Close() // Nothing is written through it.
		c.folder = nil
	}
}
