//go:build faults

package fault

import (
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
)

// Read marks a call that changes nothing.
func Read(op, key string) error {
	return strike(nameCall("read", op, key), ErrorBefore, CrashBefore, syscall.EIO)
}

// Write makes a call that changes something. lost is the error of one whose answer does not arrive.
func Write(op, key string, lost error, call func() error) error {
	name := nameCall("write", op, key)
	if err := strike(name, ErrorBefore, CrashBefore, syscall.EIO); err != nil {
		return err
	}
	err := call()
	if struck := strike(name, ErrorAfter, CrashAfter, lost); struck != nil {
		return struck
	}
	return err
}

var (
	// varying matches hashes, random names and run ids.
	varying = regexp.MustCompile(`\b([0-9a-f]{40}|[A-Z2-7]{26}|[0-9][0-9a-z]{11})\b`)

	mu   sync.Mutex
	keys = map[string][]string{} // It holds the keys that each form of call has had.
)

// nameCall names a call by its process, its key and its stack. A count would not do: processes run side by side,
// and poll. So a call has the same name in every pass, and one that a loop repeats has one name.
func nameCall(effect, op, key string) string {
	stack := make([]uintptr, 64)
	stack = stack[:runtime.Callers(0, stack)]
	key = strings.TrimPrefix(key, os.Getenv(DirVariable)+"/")
	caller := crc32.ChecksumIEEE(fmt.Append(nil, stack))
	form := fmt.Sprintf("%s by %s: %s %s from %08x", effect, processName(), op, varying.ReplaceAllString(key, "*"), caller)

	mu.Lock()
	defer mu.Unlock()
	isNew := !slices.Contains(keys[form], key)
	if isNew {
		keys[form] = append(keys[form], key)
	}
	name := fmt.Sprintf("%s.%d", form, slices.Index(keys[form], key))
	if isNew {
		recordCall(name)
	}
	return name
}

func recordCall(name string) {
	f, err := os.OpenFile(file(Calls), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		panic(err)
	}
	defer f.Close()
	fmt.Fprintln(f, name)
}

// processName is the command, or else the runner's verb with any attempt.
func processName() string {
	if os.Args[1] != "runner" {
		return os.Args[1]
	}
	if i := slices.Index(os.Args, "--attempt"); i > 0 {
		return os.Args[2] + " " + os.Args[i+1]
	}
	return os.Args[2]
}

func file(name string) string { return filepath.Join(os.Getenv(DirVariable), name) }

// strike fails or crashes the chosen call, once among all processes.
func strike(name string, asError, asCrash Kind, err error) error {
	kind := Kind(os.Getenv(KindVariable))
	isChosen := name == os.Getenv(CallVariable) && (kind == asError || kind == asCrash)
	if !isChosen {
		return nil
	}
	// Only the first process to get here can make the folder.
	if os.Mkdir(file(Struck), 0o700) != nil {
		return nil
	}
	if kind == asCrash {
		self, _ := os.FindProcess(os.Getpid())
		_ = self.Kill()
		select {}
	}
	return err
}
