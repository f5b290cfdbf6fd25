// Command relay stands in for Windows' ssh. It joins its input and output to the address in RELAY_TO.
package main

import (
	"io"
	"log"
	"net"
	"os"
	"slices"
)

func main() {
	if slices.Contains(os.Args, "-G") {
		return
	}
	conn, err := net.Dial("tcp", os.Getenv("RELAY_TO"))
	if err != nil {
		log.Fatal(err)
	}
	go func() {
		_, _ = io.Copy(conn, os.Stdin)
		_ = conn.Close()
	}()
	_, _ = io.Copy(os.Stdout, conn)
}
