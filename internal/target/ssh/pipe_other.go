//go:build !linux

package ssh

import "io"

func widenPipe(io.Writer) {}
