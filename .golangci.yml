version: "2"
run:
  build-tags: [e2e, prerelease]
linters:
  default: standard
  enable: [bodyclose, errorlint, gocritic, misspell, nilerr, nolintlint, revive, unconvert, unparam]
  settings:
    errcheck:
      # Closing what was only read, and tidying up on the way out, have no one to report to.
      # A file that was written is closed with its error joined to the write's.
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    misspell:
      ignore-rules: [cancelled, cancelling]
    nolintlint:
      require-explanation: true
  exclusions:
    rules:
      - linters: [errcheck]
        source: '^\s*defer .*(Close|Remove|RemoveAll)\('
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/sortie/sortie]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
