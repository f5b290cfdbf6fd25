package pystack

import (
	"debug/elf"
	"fmt"
	"os"
	"path"
	"strconv"
	"strings"

	"github.com/sortie/sortie/internal/lib/text"
)

// An interpreter says where CPython has its two variables that a walk starts from.
type interpreter struct {
	runtime uint64
	// version is 0 before 3.11, and minor then comes from the file's name.
	version uint64
	minor   int
}

// A program is a file that holds an interpreter, with addresses that count from where the file is loaded.
type program interpreter

type fileID struct{ device, inode, path string }

var minorInName = text.Pattern(`python3\.(\d+)`)

// findInterpreter looks among the files that a process has loaded. It is the program itself, or else libpython.
func (r *Reader) findInterpreter(pid int) (interpreter, error) {
	mappings, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", pid))
	if err != nil {
		return interpreter{}, err
	}
	for line := range strings.Lines(string(mappings)) {
		if !strings.Contains(line, "/python") && !strings.Contains(line, "/libpython") {
			continue
		}
		start, id, ok := parseMapping(line)
		if !ok || !strings.HasPrefix(strings.TrimPrefix(path.Base(id.path), "lib"), "python") {
			continue
		}
		p := r.program(pid, id)
		if p == nil {
			continue
		}
		loaded := interpreter{runtime: start + p.runtime, minor: p.minor}
		if p.version != 0 {
			loaded.version = start + p.version
		}
		return loaded, nil
	}
	return interpreter{}, ErrNotPython
}

// parseMapping reads a line of /proc/<pid>/maps. It reports false unless that maps the start of a file.
func parseMapping(line string) (start uint64, id fileID, ok bool) {
	fields := strings.Fields(line)
	if len(fields) < 6 || strings.Trim(fields[2], "0") != "" {
		return 0, id, false
	}
	from, _, _ := strings.Cut(fields[0], "-")
	start, err := strconv.ParseUint(from, 16, 64)
	name := strings.TrimSuffix(line[strings.IndexByte(line, '/'):], "\n") // It may have spaces.
	return start, fileID{device: fields[3], inode: fields[4], path: name}, err == nil
}

// program returns nil for a file that holds no interpreter.
func (r *Reader) program(pid int, id fileID) *program {
	if known, ok := r.programs[id]; ok {
		return known
	}
	// The process may be in a container of its own.
	file, err := elf.Open(fmt.Sprintf("/proc/%d/root%s", pid, id.path))
	if err != nil {
		return nil // It is not remembered, since the process may just have ended.
	}
	defer file.Close()

	if r.programs == nil {
		r.programs = map[fileID]*program{}
	}
	r.programs[id] = readProgram(file, path.Base(id.path))
	return r.programs[id]
}

func readProgram(file *elf.File, name string) *program {
	var base uint64
	for _, segment := range file.Progs {
		if segment.Type == elf.PT_LOAD {
			base = segment.Vaddr - segment.Off
			break
		}
	}

	var p program
	symbols, _ := file.DynamicSymbols() // A file that has none has no interpreter.
	for _, symbol := range symbols {
		if symbol.Section == elf.SHN_UNDEF {
			continue
		}
		switch symbol.Name {
		case "_PyRuntime":
			p.runtime = symbol.Value - base
		case "Py_Version":
			p.version = symbol.Value - base
		}
	}
	if p.runtime == 0 || file.Class != elf.ELFCLASS64 {
		return nil
	}
	if match := minorInName().FindStringSubmatch(name); match != nil {
		p.minor, _ = strconv.Atoi(match[1])
	}
	return &p
}
