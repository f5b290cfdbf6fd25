package dir

import "errors"

// Free is unsupported: no target keeps its runs on Windows.
func (Store) Free() (int64, error) { return 0, errors.ErrUnsupported }
