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
const (
	headerSize = 12
	footerSize = 4
)

// The numbers of the fields in TensorFlow's event.proto, summary.proto and tensor.proto.
const (
	eventTime    = 1
	eventStep    = 2
	eventSummary = 5

	valueTag      = 1
	valueSimple   = 2
	valueImage    = 4
	valueTensor   = 8
	valueMetadata = 9

	imageContent = 4

	metadataPlugin = 1
	pluginName     = 1

	tensorType    = 1
	tensorContent = 4
	tensorFloats  = 5
	tensorDoubles = 6
	tensorInt32s  = 7
	tensorStrings = 8
	tensorInt64s  = 10
)

// The types of a tensor's elements, from TensorFlow's types.proto.
const (
	typeFloat  = 1
	typeDouble = 2
	typeInt32  = 3
	typeInt64  = 9
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// hasChecksum checks data against a CRC that is masked as TensorFlow masks it.
func hasChecksum(data, sum []byte) bool {
	crc := crc32.Checksum(data, castagnoli)
	return (crc>>15|crc<<17)+0xa282ead8 == binary.LittleEndian.Uint32(sum)
}

// An eventFile parses a TensorBoard event file.
type eventFile struct {
	// plugins remembers what each tag is for, since a writer may say so only once.
	plugins map[string]string
	// lost is set between a damaged header and the next whole one.
	lost bool
}

func (f *eventFile) parse(data []byte, into *collector) (used int) {
	for len(data)-used >= headerSize {
		record := data[used:]
		length := binary.LittleEndian.Uint64(record)
		if !hasChecksum(record[:8], record[8:]) || length > longestRecord {
			if !f.lost {
				into.skip("a damaged stretch")
			}
			f.lost = true
			used++
			continue
		}
		f.lost = false
		if uint64(len(record)) < headerSize+length+footerSize {
			break
		}
		event := record[headerSize:][:length]
		if hasChecksum(event, record[headerSize+length:]) {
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
		for rest := message; len(rest) > 0; {
			number, f, size := firstField(rest)
			if size < 0 || !yield(number, f) {
				return
			}
			rest = rest[size:]
		}
	}
}

// firstField returns the field that a message begins with, and its size, which is negative if it is malformed.
func firstField(message []byte) (number protowire.Number, f field, size int) {
	number, kind, tagSize := protowire.ConsumeTag(message)
	if tagSize < 0 {
		return 0, field{}, tagSize
	}
	content := message[tagSize:]
	switch kind {
	case protowire.BytesType:
		f.bytes, size = protowire.ConsumeBytes(content)
	case protowire.VarintType:
		f.bits, size = protowire.ConsumeVarint(content)
		f.bytes = content[:max(size, 0)]
	default:
		size = protowire.ConsumeFieldValue(number, kind, content)
		f.bytes = content[:max(size, 0)]
	}
	if size < 0 {
		return 0, field{}, size
	}
	return number, f, tagSize + size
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

// readEvent adds the scalars and pictures of an Event message.
func (f *eventFile) readEvent(event []byte, into *collector) {
	var step int64
	var summary []byte
	for number, field := range fields(event) {
		switch number {
		case eventTime:
			seconds, _ := decode(typeDouble, field.bytes)
			into.setTime(seconds)
		case eventStep:
			step = int64(field.bits)
		case eventSummary:
			summary = field.bytes
		}
	}
	for _, value := range fields(summary) {
		f.readValue(value.bytes, step, into)
	}
}

// readValue adds a Summary.Value message. PyTorch and TensorFlow 1 have a field for
// each kind of value. TensorFlow 2 writes tensors, and names the plugin that shows them.
func (f *eventFile) readValue(value []byte, step int64, into *collector) {
	var parts [valueMetadata + 1][]byte
	for number, field := range fields(value) {
		if int(number) < len(parts) {
			parts[number] = field.bytes
		}
	}
	name := string(parts[valueTag])
	if name == "" {
		return
	}
	if plugin := at(parts[valueMetadata], metadataPlugin, pluginName).bytes; plugin != nil {
		f.plugins[name] = string(plugin)
	}

	tensor := parts[valueTensor]
	switch {
	case tensor != nil && f.plugins[name] == "scalars":
		if number, ok := scalarOf(tensor); ok {
			into.add(name, step, number)
		}
	case tensor != nil && f.plugins[name] == "images":
		addPictures(into, name, step, tensor)
	case parts[valueImage] != nil:
		into.addPicture(name, step, at(parts[valueImage], imageContent).bytes)
	default:
		if number, ok := decode(typeFloat, parts[valueSimple]); ok {
			into.add(name, step, number)
		}
	}
}

// addPictures adds those of a tensor of strings, which begins with their width and height. Several are numbered from 0.
func addPictures(into *collector, name string, step int64, tensor []byte) {
	var items [][]byte
	for number, field := range fields(tensor) {
		if number == tensorStrings {
			items = append(items, field.bytes)
		}
	}
	pictures := items[min(2, len(items)):]
	for i, picture := range pictures {
		if len(pictures) == 1 {
			into.addPicture(name, step, picture)
		} else {
			into.addPicture(name+"/"+strconv.Itoa(i), step, picture)
		}
	}
}

// scalarOf returns the one number in a Tensor message, which has it either as raw content or in a list of its type.
func scalarOf(tensor []byte) (float64, bool) {
	kind := at(tensor, tensorType).bits
	if packed := at(tensor, tensorContent).bytes; packed != nil {
		return decode(kind, packed)
	}
	switch kind {
	case typeFloat:
		return decode(kind, at(tensor, tensorFloats).bytes)
	case typeDouble:
		return decode(kind, at(tensor, tensorDoubles).bytes)
	case typeInt32:
		return decodeVarint(at(tensor, tensorInt32s).bytes)
	case typeInt64:
		return decodeVarint(at(tensor, tensorInt64s).bytes)
	}
	return 0, false
}

func decodeVarint(data []byte) (float64, bool) {
	n, size := protowire.ConsumeVarint(data)
	return float64(int64(n)), size > 0
}

// decode reads one little-endian number of a tensor's type.
func decode(kind uint64, data []byte) (float64, bool) {
	order := binary.LittleEndian
	switch {
	case kind == typeFloat && len(data) == 4:
		return widen(math.Float32frombits(order.Uint32(data))), true
	case kind == typeDouble && len(data) == 8:
		return math.Float64frombits(order.Uint64(data)), true
	case kind == typeInt32 && len(data) == 4:
		return float64(int32(order.Uint32(data))), true
	case kind == typeInt64 && len(data) == 8:
		return float64(int64(order.Uint64(data))), true
	}
	return 0, false
}

// widen converts a number by way of its shortest decimal, so that 0.1 stays 0.1.
func widen(narrow float32) float64 {
	decimal := strconv.FormatFloat(float64(narrow), 'g', -1, 32)
	wide, _ := strconv.ParseFloat(decimal, 64)
	return wide
}
