package gitrepo

import (
	"bytes"
	"compress/zlib"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"hash"
	"hash/crc32"
	"maps"
	"slices"
)

// An objectID is the bytes of an object's hash.
type objectID string

func (id objectID) String() string { return hex.EncodeToString([]byte(id)) }

// An objectFormat is the hash by which a repository names its objects.
type objectFormat struct {
	name    string
	newHash func() hash.Hash
}

var (
	sha1Format   = objectFormat{name: "sha1", newHash: sha1.New}
	sha256Format = objectFormat{name: "sha256", newHash: sha256.New}
)

// An objectType has a name for hashing, and a number in a pack.
type objectType struct {
	name   string
	number byte
}

var (
	commitObject = objectType{name: "commit", number: 1}
	treeObject   = objectType{name: "tree", number: 2}
	blobObject   = objectType{name: "blob", number: 3}
	tagObject    = objectType{name: "tag", number: 4}
)

// A pack holds all of the repository's objects in one file, since sites limit a user's files. See gitformat-pack(5).
// go-git's encoder is not used, because one build of it knows only one of the two formats.
type pack struct {
	format objectFormat
	// entries holds each object as it lies in the file.
	entries    map[objectID][]byte
	compressor *zlib.Writer
}

// newPack returns an empty pack for a repository whose ids have this many digits.
func newPack(digits int) *pack {
	p := &pack{format: sha1Format, entries: map[objectID][]byte{}}
	if digits == 2*sha256.Size {
		p.format = sha256Format
	}
	p.compressor, _ = zlib.NewWriterLevel(nil, zlib.NoCompression) // The level is valid.
	return p
}

func (p *pack) sum(content []byte) objectID {
	h := p.format.newHash()
	h.Write(content)
	return objectID(h.Sum(nil))
}

func (p *pack) add(kind objectType, content []byte) objectID {
	id := p.sum(append(fmt.Appendf(nil, "%s %d\x00", kind.name, len(content)), content...))

	// The first byte has the type and the low four bits of the size. The rest of the size is a varint.
	const hasMore = 0x80
	start := []byte{kind.number<<4 | byte(len(content)&0xf)}
	if rest := uint64(len(content) >> 4); rest > 0 {
		start[0] |= hasMore
		start = binary.AppendUvarint(start, rest)
	}

	// Writing to a buffer cannot fail.
	entry := bytes.NewBuffer(start)
	p.compressor.Reset(entry)
	_, _ = p.compressor.Write(content)
	_ = p.compressor.Close()
	p.entries[id] = entry.Bytes()
	return id
}

// encode returns the pack's name, its file, and version 2 of its index.
func (p *pack) encode() (name string, file, index []byte) {
	ids := slices.Sorted(maps.Keys(p.entries))
	file = binary.BigEndian.AppendUint32([]byte("PACK\x00\x00\x00\x02"), uint32(len(ids)))
	var byFirstByte [256]uint32
	var names, checksums, offsets []byte
	for _, id := range ids {
		byFirstByte[id[0]]++
		names = append(names, id...)
		checksums = binary.BigEndian.AppendUint32(checksums, crc32.ChecksumIEEE(p.entries[id]))
		offsets = binary.BigEndian.AppendUint32(offsets, uint32(len(file)))
		file = append(file, p.entries[id]...)
	}
	sum := p.sum(file)

	index = []byte("\xfftOc\x00\x00\x00\x02")
	var upToHere uint32
	for _, count := range byFirstByte {
		upToHere += count
		index = binary.BigEndian.AppendUint32(index, upToHere)
	}
	index = slices.Concat(index, names, checksums, offsets, []byte(sum))
	return "pack-" + sum.String(), append(file, sum...), append(index, p.sum(index)...)
}
