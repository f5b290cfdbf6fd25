package input

import (
	"bufio"
	"context"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"os"
	"sync"
)

// A file is cut into pieces at places that its content chooses, so bytes that are inserted change only the pieces near them.
const (
	smallestPiece = 128 << 10
	largestPiece  = 1 << 20
	// cutBits makes a piece about 64 kB longer than the smallest.
	cutBits = 16
)

// A Piece stands for a stretch of a file. Equal pieces are only likely to have equal content,
// which is enough, since a file that is made from them is checked against its hashes.
type Piece struct {
	Size int64  `json:"size"`
	Sum  uint64 `json:"sum"`
}

// gear has a fixed, arbitrary number for each byte.
var gear = sync.OnceValue(func() *[256]uint64 {
	var table [256]uint64
	random := rand.NewChaCha8([32]byte{})
	for i := range table {
		table[i] = random.Uint64()
	}
	return &table
})

// cut returns the size of the piece that data starts with.
func cut(data []byte) int {
	table := gear()
	// Each byte is shifted out after 64 more, so a cut depends on those alone.
	var rolling uint64
	for i := smallestPiece; i < len(data); i++ {
		rolling = rolling<<1 + table[data[i]]
		if rolling>>(64-cutBits) == 0 {
			return i + 1
		}
	}
	return len(data)
}

// piecesOf cuts the first size bytes of a file.
func piecesOf(ctx context.Context, path string, size int64) ([]Piece, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()

	scanner := bufio.NewScanner(io.LimitReader(f, size))
	scanner.Buffer(make([]byte, 4*largestPiece), 4*largestPiece)
	scanner.Split(splitPieces)
	castagnoli := crc32.MakeTable(crc32.Castagnoli)
	var pieces []Piece
	for scanner.Scan() {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		data := scanner.Bytes()
		sum := uint64(crc32.Checksum(data, castagnoli))<<32 | uint64(crc32.ChecksumIEEE(data))
		pieces = append(pieces, Piece{Size: int64(len(data)), Sum: sum})
	}
	return pieces, scanner.Err()
}

// splitPieces is a bufio.SplitFunc.
func splitPieces(data []byte, atEOF bool) (advance int, piece []byte, err error) {
	if len(data) == 0 || len(data) < largestPiece && !atEOF {
		return 0, nil, nil
	}
	size := cut(data[:min(len(data), largestPiece)])
	return size, data[:size], nil
}
