package metrics

import (
	"encoding/binary"
	"hash/crc32"
	"iter"
	"math"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"
)

// A TensorBoard event file is records of: a length in 8 bytes, its checksum in 4, an Event message, and its checksum in 4.
const headerSize, footerSize = 12, 4

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func hasChecksum(data, sum []byte) bool {
	crc := crc32.Checksum(data, castagnoli)
	return (crc>>15|crc<<17)+0xa282ead8 == binary.LittleEndian.Uint32(sum)
}

type eventFile struct {
	// plugins remembers what each tag is for, since a writer may say so only once.
	plugins map[string]string
	// lost is set between a damaged header and the next whole one.
	lost bool
}

func (f *eventFile) parse(data []byte, into *sheaf) (used int) {
	for len(data)-used >= headerSize {
		record := data[used:]
		length := binary.LittleEndian.Uint64(record)
		if !hasChecksum(record[:8], record[8:]) || length > longestRecord {
			if !f.lost {
				into.skip("a damaged stretch")
			}
			f.lost, used = true, used+1
			continue
		}
		if f.lost = false; uint64(len(record)) < headerSize+length+footerSize {
			break
		}
		if event := record[headerSize:][:length]; hasChecksum(event, record[headerSize+length:]) {
			f.readEvent(event, into)
		} else {
			into.skip("a damaged record")
		}
		used += headerSize + int(length) + footerSize
	}
	return used
}

// A field is a protobuf field's content: bytes, or a number's bits.
type field struct {
	bytes []byte
	bits  uint64
}

// fields yields a message's fields, up to any that is malformed.
func fields(message []byte) iter.Seq2[protowire.Number, field] {
	return func(yield func(protowire.Number, field) bool) {
		for len(message) > 0 {
			number, kind, tagSize := protowire.ConsumeTag(message)
			_, _, size := protowire.ConsumeField(message)
			if size < 0 {
				return
			}
			f := field{bytes: message[tagSize:size]}
			switch kind {
			case protowire.BytesType:
				f.bytes, _ = protowire.ConsumeBytes(f.bytes)
			case protowire.VarintType:
				f.bits, _ = protowire.ConsumeVarint(f.bytes)
			}
			if message = message[size:]; !yield(number, f) {
				return
			}
		}
	}
}

// at returns the field at a path of numbers.
func at(message []byte, path ...protowire.Number) (found field) {
	for number, f := range fields(message) {
		if number == path[0] {
			found = f
		}
	}
	if len(path) > 1 {
		return at(found.bytes, path[1:]...)
	}
	return found
}

// readEvent knows the numbers of tensorflow's event.proto, summary.proto and tensor.proto.
func (f *eventFile) readEvent(event []byte, into *sheaf) {
	const step, summary, tag, simpleValue, tensor, metadata = 2, 5, 1, 2, 8, 9
	for _, value := range fields(at(event, summary).bytes) {
		name := string(at(value.bytes, tag).bytes)
		if plugin := at(value.bytes, metadata, 1, 1).bytes; plugin != nil {
			f.plugins[name] = string(plugin)
		}
		number, ok := decode(dtFloat, at(value.bytes, simpleValue).bytes) // as PyTorch and TensorFlow 1 write it
		if t := at(value.bytes, tensor).bytes; t != nil && f.plugins[name] == "scalars" {
			number, ok = scalarOf(t)
		}
		if ok && name != "" {
			into.add(name, int64(at(event, step).bits), number)
		}
	}
}

const dtFloat, dtDouble, dtInt32, dtInt64 = 1, 2, 3, 9

func scalarOf(tensor []byte) (float64, bool) {
	const dtype, content = 1, 4
	kind := at(tensor, dtype).bits
	if packed := at(tensor, content).bytes; packed != nil {
		return decode(kind, packed)
	}
	list, known := map[uint64]protowire.Number{dtFloat: 5, dtDouble: 6, dtInt32: 7, dtInt64: 10}[kind]
	if n, size := protowire.ConsumeVarint(at(tensor, list).bytes); kind == dtInt32 || kind == dtInt64 {
		return float64(int64(n)), size > 0
	}
	number, ok := decode(kind, at(tensor, list).bytes)
	return number, ok && known
}

func decode(kind uint64, data []byte) (float64, bool) {
	switch order := binary.LittleEndian; {
	case kind == dtFloat && len(data) == 4:
		// By way of its shortest decimal, so that 0.1 stays 0.1.
		number, _ := strconv.ParseFloat(strconv.FormatFloat(float64(math.Float32frombits(order.Uint32(data))), 'g', -1, 32), 64)
		return number, true
	case kind == dtDouble && len(data) == 8:
		return math.Float64frombits(order.Uint64(data)), true
	case kind == dtInt32 && len(data) == 4:
		return float64(int32(order.Uint32(data))), true
	case kind == dtInt64 && len(data) == 8:
		return float64(int64(order.Uint64(data))), true
	}
	return 0, false
}
