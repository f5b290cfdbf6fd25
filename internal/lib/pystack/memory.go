package pystack

import (
	"encoding/binary"
	"errors"
	"io"
	"math"
	"strings"
)

var errChanged = errors.New("its stack changed each time that it was read")

// memory reads another process's memory. After the first error, which it keeps, every value reads as zero.
type memory struct {
	file io.ReaderAt
	err  error
}

// require notes an error unless what has been read makes sense.
func (m *memory) require(makesSense bool) {
	if !makesSense && m.err == nil {
		m.err = errChanged
	}
}

func (m *memory) bytes(address uint64, size int) []byte {
	data := make([]byte, size)
	m.require(address <= math.MaxInt64)
	if m.err != nil {
		return data
	}
	if _, err := m.file.ReadAt(data, int64(address)); err != nil {
		m.err = errChanged
		clear(data)
	}
	return data
}

func (m *memory) pointer(address uint64) uint64 {
	return binary.LittleEndian.Uint64(m.bytes(address, 8))
}

func (m *memory) int32(address uint64) int {
	return int(int32(binary.LittleEndian.Uint32(m.bytes(address, 4))))
}

// These offsets in str and bytes objects are the same in every version.
const (
	objectLength = 16
	textState    = 32
	bytesContent = 32
)

// length returns that of a str or a bytes object.
func (m *memory) length(object, limit uint64) int {
	length := m.pointer(object + objectLength)
	m.require(length <= limit)
	if m.err != nil {
		return 0
	}
	return int(length)
}

func (m *memory) bytesObject(object uint64) []byte {
	return m.bytes(object+bytesContent, m.length(object, 16<<20))
}

// text reads a str. Its characters follow its header, each as wide as the widest needs.
func (m *memory) text(object, asciiHeader uint64) string {
	length := m.length(object, 4096)
	state := m.bytes(object+textState, 1)[0]
	width := int(state >> 2 & 7)
	isASCII := state&0x40 != 0
	if isASCII {
		return string(m.bytes(object+asciiHeader, length))
	}

	m.require(width == 1 || width == 2 || width == 4)
	if m.err != nil {
		return ""
	}
	header := asciiHeader + 16
	if asciiHeader == oldASCIIHeader {
		header += 8
	}
	data := m.bytes(object+header, length*width)
	var text strings.Builder
	for i := 0; i < len(data); i += width {
		var character [4]byte
		copy(character[:], data[i:i+width])
		text.WriteRune(rune(binary.LittleEndian.Uint32(character[:])))
	}
	return text.String()
}
