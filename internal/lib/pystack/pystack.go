// Package pystack reads the stacks of a running CPython from its memory, through Linux's /proc.
// The process is neither stopped nor signalled, and needs nothing installed. An ancestor needs no privilege for this.
package pystack

import (
	"errors"
	"fmt"
	"os"
	"slices"
)

// ErrNotPython is the error for a process that has no Python interpreter in it.
var ErrNotPython = errors.New("it is not Python")

// A Frame is one call that has not returned.
type Frame struct {
	File     string
	Function string
	Line     int
}

// A Thread is a stack, with its outermost call first.
type Thread []Frame

// These bound a walk, since a list that changes while it is read may lead anywhere.
const (
	maxThreads = 4096
	maxFrames  = 2048
)

// A Reader remembers what it has learnt of each interpreter's file. Its zero value is ready. It is not for concurrent use.
type Reader struct {
	programs map[fileID]*program
}

// Read returns the threads of a process that are in Python code, the main one first.
func (r *Reader) Read(pid int) ([]Thread, error) {
	loaded, err := r.findInterpreter(pid)
	if err != nil {
		return nil, err
	}
	file, err := os.Open(fmt.Sprintf("/proc/%d/mem", pid))
	if err != nil {
		return nil, err
	}
	defer file.Close()

	// A process that runs on may free a frame while it is being read, and the next try seldom meets that again.
	const tries = 5
	for try := 1; ; try++ {
		threads, err := readThreads(&memory{file: file}, loaded)
		if err == nil || try == tries || errors.Is(err, errors.ErrUnsupported) {
			return threads, err
		}
	}
}

func readThreads(m *memory, loaded interpreter) ([]Thread, error) {
	l, err := layoutOf(m, loaded)
	if err != nil {
		return nil, err
	}
	w := walker{memory: m, layout: l, codes: map[uint64]code{}}

	// Both lists have their oldest member last, and that is the main one.
	var threads []Thread
	visited := 0
	for state := m.pointer(loaded.runtime + l.firstInterpreter); state != 0; state = m.pointer(state + l.nextInterpreter) {
		for thread := m.pointer(state + l.firstThread); thread != 0; thread = m.pointer(thread + l.nextThread) {
			if frames := w.frames(thread); len(frames) > 0 {
				threads = append(threads, frames)
			}
			visited++
			m.require(visited < maxThreads)
		}
		visited++
		m.require(visited < maxThreads)
	}
	if m.err != nil {
		return nil, m.err
	}
	slices.Reverse(threads)
	return threads, nil
}

// A walker follows one process's frames.
type walker struct {
	*memory
	layout layout
	// codes has the code objects met so far, by address.
	codes map[uint64]code
}

// code is what a frame needs of a code object.
type code struct {
	file      string
	name      string
	firstLine int
	lineTable []byte
}

func (w walker) frames(thread uint64) Thread {
	l := w.layout
	frame := w.pointer(thread + l.currentFrame)
	if l.hasCFrame && frame != 0 {
		frame = w.pointer(frame + l.frameOfCFrame)
	}

	var frames Thread
	for range maxFrames {
		if frame == 0 {
			break
		}
		if !w.isInterpretersOwn(frame) {
			frames = append(frames, w.frame(frame))
		}
		frame = w.pointer(frame + l.previousFrame)
	}
	slices.Reverse(frames)
	return frames
}

// isInterpretersOwn reports whether a frame only marks where C code has entered Python.
func (w walker) isInterpretersOwn(frame uint64) bool {
	const firstSuchOwner = 3
	return w.layout.minor >= 12 && w.bytes(frame+w.layout.owner, 1)[0] >= firstSuchOwner
}

func (w walker) frame(address uint64) Frame {
	l := w.layout
	const tagBits = 3 // From 3.14 on, a frame keeps flags in the low bits of its references.
	codeAddress := w.pointer(address+l.code) &^ tagBits
	c := w.code(codeAddress)

	var lines int
	switch {
	case l.minor >= 11:
		offset := int64(w.pointer(address+l.instruction) - (codeAddress + l.bytecode))
		lines = linesInLocations(c.lineTable, int(offset))
	case l.minor == 10:
		lines = linesInRanges(c.lineTable, instructionSize*w.int32(address+l.instruction))
	default:
		lines = linesInSteps(c.lineTable, w.int32(address+l.instruction))
	}
	return Frame{File: c.file, Function: c.name, Line: c.firstLine + lines}
}

func (w walker) code(address uint64) code {
	if known, ok := w.codes[address]; ok {
		return known
	}
	l := w.layout
	c := code{
		file:      w.text(w.pointer(address+l.fileName), l.asciiHeader),
		name:      w.text(w.pointer(address+l.functionName), l.asciiHeader),
		firstLine: w.int32(address + l.firstLine),
		lineTable: w.bytesObject(w.pointer(address + l.lineTable)),
	}
	w.codes[address] = c
	return c
}
