package attach

import (
	"io"
	"net"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"
)

// joinChannel is join, and also gives up on a conn that stays silent once the channel is gone.
func joinChannel(channel ssh.Channel, requests <-chan *ssh.Request, conn net.Conn) {
	go func() {
		ssh.DiscardRequests(requests)
		// A deadline, unlike a close, still delivers what was sent before.
		_ = conn.SetReadDeadline(time.Now().Add(time.Minute))
	}()
	join(channel, conn)
}

// join copies between two connections until both directions have ended, and closes them.
func join(a, b io.ReadWriteCloser) {
	defer a.Close()
	defer b.Close()

	var other sync.WaitGroup
	other.Go(func() { copyOneWay(a, b) })
	copyOneWay(b, a)
	other.Wait()
}

// copyOneWay copies until from ends, and passes that end on.
// Where it cannot, it closes both connections, which ends the other direction too.
func copyOneWay(to, from io.ReadWriteCloser) {
	_, err := io.Copy(to, from)
	half, canHalfClose := to.(interface{ CloseWrite() error })
	if err == nil && canHalfClose && half.CloseWrite() == nil {
		return
	}
	_ = to.Close()
	_ = from.Close()
}
