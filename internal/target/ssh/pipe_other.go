//go:build !linux

package ssh

import "io"

func widened(w io.Writer) io.Writer { return w }
