package pystack

import (
	"errors"
	"fmt"
)

// A layout gives the offsets of the fields that a walk needs, in a 64-bit CPython 3.
type layout struct {
	minor int

	// These are in the runtime, in an interpreter's state and in a thread's.
	firstInterpreter uint64
	nextInterpreter  uint64
	firstThread      uint64
	nextThread       uint64
	currentFrame     uint64
	// hasCFrame is set if currentFrame leads to a record, which has the frame at frameOfCFrame.
	hasCFrame     bool
	frameOfCFrame uint64

	// These are in a frame.
	previousFrame uint64
	code          uint64
	instruction   uint64
	owner         uint64

	// These are in a code object.
	fileName     uint64
	functionName uint64
	firstLine    uint64
	lineTable    uint64
	bytecode     uint64

	// asciiHeader is the size of what precedes the characters of an ASCII str.
	asciiHeader uint64
}

// A str lost a field in 3.12.
const (
	oldASCIIHeader = 48
	newASCIIHeader = 40
)

// fixedLayouts has the offsets of each version's own headers, by minor version.
var fixedLayouts = map[int]layout{
	8:  withFrameObjects(104),
	9:  withFrameObjects(104),
	10: withFrameObjects(96),
	11: {
		firstInterpreter: 40, firstThread: 16, nextThread: 8, currentFrame: 56, hasCFrame: true, frameOfCFrame: 8,
		previousFrame: 48, code: 32, instruction: 56,
		fileName: 112, functionName: 120, firstLine: 72, lineTable: 136, bytecode: 184,
		asciiHeader: oldASCIIHeader,
	},
	12: {
		firstInterpreter: 40, firstThread: 72, nextThread: 8, currentFrame: 56, hasCFrame: true,
		previousFrame: 8, instruction: 56, owner: 70,
		fileName: 112, functionName: 120, firstLine: 68, lineTable: 136, bytecode: 192,
		asciiHeader: newASCIIHeader,
	},
}

func withFrameObjects(instruction uint64) layout {
	return layout{
		firstInterpreter: 32, firstThread: 8, nextThread: 8, currentFrame: 24,
		previousFrame: 24, code: 32, instruction: instruction,
		fileName: 104, functionName: 112, firstLine: 40, lineTable: 120,
		asciiHeader: oldASCIIHeader,
	}
}

// From 3.13 on, the runtime begins with a table of offsets for debuggers, which has a section for each type.
// sections says where those of a thread, a frame and a code object begin.
type sections struct{ thread, frame, code uint64 }

var debugTables = map[int]sections{
	13: {thread: 152, frame: 224, code: 272},
	14: {thread: 176, frame: 248, code: 312},
	15: {thread: 176, frame: 312, code: 376},
}

func layoutOf(m *memory, loaded interpreter) (layout, error) {
	minor := loaded.minor
	if loaded.version != 0 {
		minor = int(m.pointer(loaded.version) >> 16 & 0xff)
	}
	if m.err != nil {
		return layout{}, m.err
	}
	if l, ok := fixedLayouts[minor]; ok {
		l.minor = minor
		return l, nil
	}

	entry := func(offset uint64) uint64 { return m.pointer(loaded.runtime + offset) }
	at, isKnown := debugTables[minor]
	const freeThreaded = 16
	if !isKnown || entry(freeThreaded) != 0 {
		return layout{}, fmt.Errorf("only Python 3.8 to 3.15 with the GIL can be read: %w", errors.ErrUnsupported)
	}
	return layout{
		minor:            minor,
		firstInterpreter: entry(40),
		nextInterpreter:  entry(64),
		firstThread:      entry(72),
		nextThread:       entry(at.thread + 16),
		currentFrame:     entry(at.thread + 32),
		previousFrame:    entry(at.frame + 8),
		code:             entry(at.frame + 16),
		instruction:      entry(at.frame + 24),
		owner:            entry(at.frame + 40),
		fileName:         entry(at.code + 8),
		functionName:     entry(at.code + 16),
		lineTable:        entry(at.code + 32),
		firstLine:        entry(at.code + 40),
		bytecode:         entry(at.code + 72),
		asciiHeader:      newASCIIHeader,
	}, nil
}
