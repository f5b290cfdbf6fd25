// Package web is sortie's pages: a report in one file, and the same pages live.
//
// What comes from a job reaches a page only as JSON, and the scripts only ever make text of it.
package web

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"github.com/sortie/sortie/internal/client/report"
)

//go:embed assets
var assets embed.FS

// joinAssets returns the assets that match some patterns as one text, with the same line ends
// whatever system the source was checked out on.
func joinAssets(patterns ...string) string {
	var all strings.Builder
	for _, pattern := range patterns {
		// They are embedded, and tests draw every page.
		names, _ := fs.Glob(assets, "assets/"+pattern)
		for _, name := range names {
			data, _ := assets.ReadFile(name)
			all.WriteString(strings.ReplaceAll(string(data), "\r\n", "\n"))
			all.WriteString("\n")
		}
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
func WriteReport(w io.Writer, saved report.Saved) error { return writePage(w, &saved, "") }

// writeDashboard writes a page without data, which asks its own server for it.
func writeDashboard(w io.Writer) error { return writePage(w, nil, "'self'") }

// writePage writes a page. server is where it may send requests, if anywhere.
func writePage(w io.Writer, saved *report.Saved, server string) error {
	data, err := json.Marshal(saved) // It escapes < and &, so the data cannot end its element.
	if err != nil {
		return err
	}
	style := joinAssets("*.css")
	licence := "/* Preact\n" + joinAssets("preact/LICENSE") + "*/\n"
	// The scripts share one scope. Only those in base define what others use as they load.
	script := `"use strict";` + licence + joinAssets("preact/preact.js", "preact/hooks.js", "base/*.js", "parts/*.js", "main.js")

	hash := sha256.Sum256([]byte(script))
	policy := fmt.Sprintf(
		"default-src 'none'; img-src data: %s; style-src 'unsafe-inline'; script-src 'sha256-%s'; connect-src %s",
		server, base64.StdEncoding.EncodeToString(hash[:]), cmp.Or(server, "'none'"))
	_, err = fmt.Fprintf(w, pageFormat, policy, style, data, script)
	return err
}
