package snapshot

import (
	"crypto/sha256"
	"encoding/hex"
	"io"
	"os"
	"strings"
	"sync"
)

const hashSize = 20

// Hash is SHA-256 cut to 160 bits, which keeps manifests small.
func Hash(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:hashSize])
}

// HashChunks returns the hash of each chunk of a file.
func HashChunks(file io.Reader) ([]string, error) {
	buffer := hashBuffers.Get().(*[64 << 10]byte)
	defer hashBuffers.Put(buffer)
	var hashes []string
	for {
		sum := sha256.New()
		n, err := io.CopyBuffer(sum, io.LimitReader(file, ChunkSize), buffer[:])
		if n == 0 || err != nil {
			return hashes, err
		}
		hashes = append(hashes, hex.EncodeToString(sum.Sum(nil)[:hashSize]))
	}
}

var hashBuffers = sync.Pool{New: func() any { return new([64 << 10]byte) }}

// HashContent returns one hash for the whole of a file: that of its chunks' hashes, which a manifest has without the file.
func HashContent(file io.Reader) (string, error) {
	hashes, err := HashChunks(file)
	return Hash([]byte(strings.Join(hashes, ""))), err
}

// HashFile is HashContent for a path. It returns "" for a file that cannot be read.
func HashFile(path string) string {
	f, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer f.Close()
	hash, err := HashContent(f)
	if err != nil {
		return ""
	}
	return hash
}
