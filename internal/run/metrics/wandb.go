package metrics

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"maps"
	"strings"
)

// The client of Weights & Biases writes all that a run logs to run-<id>.wandb, online or not. After a header, the file is
// a LevelDB log: pages that are filled with chunks. A chunk has a checksum in 4 bytes, a length in 2, a kind in 1, and
// a Record message or a part of one. The end of a page is padding if no chunk's header fits there.
const (
	wandbEnding = ".wandb"
	wandbHeader = ":W&B\xe1\xbe\x00"

	pageSize        = 32 << 10
	chunkHeaderSize = 7
)

// The kinds of chunk.
const (
	wholeChunk = iota + 1
	firstChunk
	middleChunk
	lastChunk
)

// The numbers of the fields in wandb_internal.proto.
const (
	recordHistory = 2

	historyItem = 1
	historyStep = 2
	stepNumber  = 1

	itemKey       = 1
	itemNestedKey = 2
	itemJSON      = 16
)

// A wandbFile parses a run-<id>.wandb.
type wandbFile struct {
	// position is how much of the file has been used.
	position int
	// record gathers the chunks of one record. It is nil between two.
	record []byte
	// isForeign is set if the file's header is not the one that is known.
	isForeign bool
}

func (f *wandbFile) parse(data []byte, into *collector) (used int) {
	for {
		size := f.next(data[used:], into)
		if size == 0 {
			return used
		}
		used += size
		f.position += size
	}
}

// next takes what data begins with, and returns its length, or 0 if it is not whole.
func (f *wandbFile) next(data []byte, into *collector) int {
	leftInPage := pageSize - f.position%pageSize
	switch {
	case f.isForeign:
		return len(data)
	case leftInPage < chunkHeaderSize:
		return min(leftInPage, len(data))
	case len(data) < chunkHeaderSize:
		return 0
	case f.position == 0:
		f.isForeign = !bytes.HasPrefix(data, []byte(wandbHeader))
		if f.isForeign {
			into.skip("all of it, since its format is not one that sortie knows")
		}
		return len(wandbHeader)
	}

	size := chunkHeaderSize + int(binary.LittleEndian.Uint16(data[4:]))
	if len(data) < min(size, leftInPage) {
		return 0
	}
	if size <= leftInPage && crc32.ChecksumIEEE(data[6:size]) == binary.LittleEndian.Uint32(data) {
		f.addChunk(data[6], data[chunkHeaderSize:size], into)
		return size
	}

	// After damage, only the start of the next page is sure to be that of a chunk.
	if len(data) < leftInPage {
		return 0
	}
	f.record = nil
	into.skip("a damaged stretch")
	return leftInPage
}

func (f *wandbFile) addChunk(kind byte, content []byte, into *collector) {
	if kind == wholeChunk || kind == firstChunk {
		f.record = []byte{}
	}
	if f.record == nil || len(f.record) > longestRecord {
		f.record = nil
		return
	}
	f.record = append(f.record, content...)
	if kind == wholeChunk || kind == lastChunk {
		readHistory(at(f.record, recordHistory).bytes, into)
		f.record = nil
	}
}

// trainerSteps are the names under which the trainers of Hugging Face and Lightning log their step.
// W&B's own then only counts the rows, and starts again in each attempt.
var trainerSteps = []string{"train/global_step", "trainer/global_step"}

// readHistory adds the numbers of a HistoryRecord, which is one row of what the script gave to wandb.log.
func readHistory(history []byte, into *collector) {
	row := map[string]any{}
	for number, item := range fields(history) {
		if number == historyItem {
			setItem(row, item.bytes)
		}
	}
	step := into.stepOf(row["_step"])
	if given := at(history, historyStep).bytes; given != nil {
		step = int64(at(given, stepNumber).bits)
	}
	for _, name := range trainerSteps {
		if _, isNumber := row[name].(float64); isNumber {
			step = into.stepOf(row[name])
			delete(row, name)
		}
	}
	if seconds, ok := numberOf(row["_timestamp"]); ok {
		into.setTime(seconds)
	}
	maps.DeleteFunc(row, func(name string, _ any) bool { return strings.HasPrefix(name, "_") })
	dropMedia(row)
	addAll(into, "", step, row)
}

// setItem puts a HistoryItem into a row. Its name is one key, or a path of keys through nested objects.
func setItem(row map[string]any, item []byte) {
	var keys []string
	for number, f := range fields(item) {
		if (number == itemKey || number == itemNestedKey) && len(f.bytes) > 0 {
			keys = append(keys, string(f.bytes))
		}
	}
	var value any
	if keys == nil || unmarshal(string(at(item, itemJSON).bytes), &value) != nil {
		return
	}
	for _, key := range keys[:len(keys)-1] {
		nested, isThere := row[key].(map[string]any)
		if !isThere {
			nested = map[string]any{}
			row[key] = nested
		}
		row = nested
	}
	row[keys[len(keys)-1]] = value
}

// dropMedia removes what describes pictures, tables and histograms, whose widths and sizes are no metrics.
func dropMedia(row map[string]any) {
	for name, value := range row {
		nested, _ := value.(map[string]any)
		if nested["_type"] != nil {
			delete(row, name)
		} else {
			dropMedia(nested)
		}
	}
}
