package journal

import "os"

func unpolledPipe() (r, w *os.File, err error) { return os.Pipe() }
