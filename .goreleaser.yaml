# docs/install.md says how to cut a release.
version: 2
project_name: sortie

env:
  - CGO_ENABLED=0
  # runnerbuild.BuildFlags, so that the runners and the Linux clients share their compile.
  - GOFLAGS=-trimpath -buildvcs=false -gcflags=all=-dwarf=false

before:
  hooks:
    - go run ./cmd/packrunner

builds:
  - main: ./cmd/sortie
    targets: [linux_amd64, linux_arm64, darwin_amd64, darwin_arm64, windows_amd64, windows_arm64]
    tags: [release]
    ldflags: -s -w -funcalign=4 -X github.com/sortie/sortie/internal/cli.release=v{{.Version}}
    mod_timestamp: "{{.CommitTimestamp}}"
    hooks:
      post:
        - go run ./cmd/packwheel -version {{.Version}} -platform {{.Os}}/{{.Arch}} "{{.Path}}"

archives:
  - formats: [tar.gz]
    format_overrides:
      - {goos: windows, formats: [zip]}
    files: [LICENSE, README.md, docs, completions]

nfpms:
  - formats: [deb]
    file_name_template: "{{.ConventionalFileName}}"
    description: Run a training job on an SSH host, Slurm or Google Cloud, and bring the results back
    maintainer: The sortie project
    license: Apache-2.0
    section: science
    recommends: [openssh-client]
    contents:
      - {src: completions/sortie.bash, dst: /usr/share/bash-completion/completions/sortie, file_info: {mode: 0644}}
      - {src: completions/sortie.zsh, dst: /usr/share/zsh/vendor-completions/_sortie, file_info: {mode: 0644}}
      - {src: completions/sortie.fish, dst: /usr/share/fish/vendor_completions.d/sortie.fish, file_info: {mode: 0644}}
      - {src: LICENSE, dst: /usr/share/doc/sortie/copyright, file_info: {mode: 0644}}

checksum:
  name_template: checksums.txt
  extra_files:
    - glob: dist/*.whl

snapshot:
  version_template: "{{incpatch .Version}}-snapshot.{{.ShortCommit}}"

# The files stay in dist/: the project has no place to publish them yet.
release:
  disable: true
