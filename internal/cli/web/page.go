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

	"github.com/sortie/sortie/internal/client/report"
)

//go:embed assets
var assets embed.FS

// joinAssets returns assets as one text, with the same line ends whatever system the source was checked out on.
func joinAssets(names ...string) string {
	var all strings.Builder
	for _, name := range names {
		data, _ := assets.ReadFile("assets/" + name) // They are embedded, and a test draws every page.
		all.WriteString(strings.ReplaceAll(string(data), "\r\n", "\n"))
		all.WriteString("\n")
	}
	return all.String()
}

// pageStart is how every page begins.
const pageStart = "<!doctype html>\n<!-- made by sortie -->\n"

// pageFormat takes the content security policy, the style, the data and the script.
const pageFormat = pageStart + `<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="%s">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="referrer" content="no-referrer">
<title>sortie</title>
<link rel="icon" href="data:,">
<style>%s</style>
<body>
<script type="application/json" id="data">%s</script>
<script>%s</script>
`

// IsReport reports whether a file is one that WriteReport wrote.
func IsReport(content []byte) bool { return bytes.HasPrefix(content, []byte(pageStart)) }

// WriteReport writes a page that holds all that it needs, and may send no requests.
func WriteReport(w io.Writer, reports []report.Report) error { return writePage(w, reports, "'none'") }

// writeDashboard writes a page without reports, which asks its own server for them.
func writeDashboard(w io.Writer) error { return writePage(w, nil, "'self'") }

// writePage writes a page. connectSource is where it may send requests.
func writePage(w io.Writer, reports []report.Report, connectSource string) error {
	data, err := json.Marshal(reports) // It escapes < and &, so the data cannot end its element.
	if err != nil {
		return err
	}
	style := joinAssets("uplot/uPlot.min.css", "style.css")
	licence := "/* uPlot\n" + joinAssets("uplot/LICENSE") + "*/\n"
	script := licence + joinAssets("uplot/uPlot.iife.min.js", "dom.js", "plots.js", "report.js", "dashboard.js")

	hash := sha256.Sum256([]byte(script))
	policy := fmt.Sprintf(
		"default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'sha256-%s'; connect-src %s",
		base64.StdEncoding.EncodeToString(hash[:]), connectSource)
	_, err = fmt.Fprintf(w, pageFormat, policy, style, data, script)
	return err
}
