package s3

// SetPartSize lets a test send a small value in parts.
func (s *Store) SetPartSize(size int64) { s.partSize = size }
