package ssh

import (
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// widenPipe lets a pipe hold many of HTTP/2's frames, so that its two ends seldom have to wake each other.
func widenPipe(w io.Writer) {
	if f, isFile := w.(*os.File); isFile {
		_, _ = unix.FcntlInt(f.Fd(), unix.F_SETPIPE_SZ, 1<<20) // It only saves time, and this may be no pipe.
	}
}
