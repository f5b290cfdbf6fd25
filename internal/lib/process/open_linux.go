package process

import (
	"fmt"
	"os"
	"strconv"
	"strings"
)

// OpenForWriting returns the paths of the files that this process's descendants have open for writing.
func OpenForWriting() (paths []string) {
	for _, pid := range descendants(nil) {
		folder := "/proc/" + strconv.Itoa(pid) + "/fd/"
		descriptors, _ := os.ReadDir(folder) // It may just have ended.
		for _, descriptor := range descriptors {
			// The link's own mode tells how the file was opened.
			info, err := descriptor.Info()
			if err != nil || info.Mode()&0o200 == 0 {
				continue
			}
			if path, err := os.Readlink(folder + descriptor.Name()); err == nil && strings.HasPrefix(path, "/") {
				paths = append(paths, path)
			}
		}
	}
	return paths
}

// commandLine returns the start of a process's command. Later words are left out, since they may hold a secret.
func commandLine(p info) string {
	data, _ := os.ReadFile("/proc/" + strconv.Itoa(p.pid) + "/cmdline")
	words := strings.Split(strings.TrimRight(string(data), "\x00"), "\x00")
	if words[0] == "" {
		return p.name
	}
	if len(words) > 1 && strings.HasPrefix(words[1], "-") {
		words = words[:1]
	}
	return fmt.Sprintf("%.80s", strings.Join(words[:min(len(words), 2)], " "))
}

// environment returns a process's variables, if it is this user's.
func environment(pid int) []byte {
	data, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/environ")
	return data
}
