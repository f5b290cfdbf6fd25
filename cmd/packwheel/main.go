// Command packwheel makes a Python wheel of a sortie program and the module in python/.
// GoReleaser runs it after each build, at the top of the repository.
package main

import (
	"bytes"
	"flag"
	"log"
	"os"
	"path/filepath"
	"runtime"

	"github.com/sortie/sortie/internal/lib/safefile"
)

func main() {
	log.SetFlags(0)
	version := flag.String("version", "0.0.0", "the release's version")
	platform := flag.String("platform", runtime.GOOS+"/"+runtime.GOARCH, "the program's system and architecture")
	dir := flag.String("to", "dist", "the folder to write the wheel into")
	flag.Parse()
	if flag.NArg() != 1 {
		log.Fatal("usage: packwheel [-version V] [-platform OS/ARCH] [-to FOLDER] PROGRAM")
	}
	if err := pack(flag.Arg(0), *version, *platform, *dir); err != nil {
		log.Fatal(err)
	}
}

func pack(programPath, version, platform, dir string) error {
	w, err := newWheel(version, platform)
	if err != nil {
		return err
	}
	program, err := os.ReadFile(programPath)
	if err != nil {
		return err
	}
	var archive bytes.Buffer
	if err := w.write(&archive, os.DirFS("."), program); err != nil {
		return err
	}
	return safefile.Write(filepath.Join(dir, w.fileName()), &archive, 0o644)
}
