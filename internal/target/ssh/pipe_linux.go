package ssh

import (
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

const widePipeSize = 1 << 20

// A widePipe holds many of HTTP/2's frames, and waits until there is room for a whole write.
// A container runtime reads 4 kB at a time, and would wake a writer that the kernel has blocked for each of those.
type widePipe struct{ *os.File }

// widened returns a quicker writer if w is a pipe, and otherwise w.
func widened(w io.Writer) io.Writer {
	f, isFile := w.(*os.File)
	if !isFile {
		return w
	}
	if _, err := unix.FcntlInt(f.Fd(), unix.F_SETPIPE_SZ, widePipeSize); err != nil {
		return w
	}
	return widePipe{f}
}

func (p widePipe) Write(data []byte) (int, error) {
	// A reader that is slower than this is not worth the polling, and may have gone.
	const tries = 10
	for range tries {
		unread, err := unix.IoctlGetInt(int(p.Fd()), unix.TIOCINQ)
		if err != nil || unread+len(data) < widePipeSize*3/4 {
			break
		}
		time.Sleep(2 * time.Millisecond)
	}
	return p.File.Write(data)
}
