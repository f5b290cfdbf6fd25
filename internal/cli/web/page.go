// Package web is sortie's pages: a report in one file, and the same pages live.
//
// What comes from a job reaches a page only as JSON, and the scripts only ever make text of it.
package web

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/sortie/sortie/internal/client"
)

//go:embed assets
var assets embed.FS

func joined(names ...string) string {
	var all strings.Builder
	for _, name := range names {
		data, _ := assets.ReadFile("assets/" + name) // a test draws every page
		all.Write(append(bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")), '\n'))
	}
	return all.String()
}

const start = "<!doctype html>\n<!-- made by sortie -->\n"

// IsReport reports whether a file is one that WriteReport wrote.
func IsReport(content []byte) bool { return bytes.HasPrefix(content, []byte(start)) }

// WriteReport writes a page that holds all that it needs.
func WriteReport(w io.Writer, reports []client.Report) error { return writePage(w, reports, "'none'") }

// writePage writes the dashboard if there are no reports. connect is where the page may send requests.
func writePage(w io.Writer, reports []client.Report, connect string) error {
	data, err := json.Marshal(reports) // which escapes < and &
	if err != nil {
		return err
	}
	script := "/* uPlot\n" + joined("uplot/LICENSE") + "*/\n" + joined("uplot/uPlot.iife.min.js", "dom.js", "plots.js", "report.js", "dashboard.js")
	hash := sha256.Sum256([]byte(script))
	_, err = fmt.Fprintf(w, start+`<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'sha256-%s'; connect-src %s">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="referrer" content="no-referrer">
<title>sortie</title>
<link rel="icon" href="data:,">
<style>%s</style>
<body>
<script type="application/json" id="data">%s</script>
<script>%s</script>
`, base64.StdEncoding.EncodeToString(hash[:]), connect, joined("uplot/uPlot.min.css", "style.css"), data, script)
	return err
}
