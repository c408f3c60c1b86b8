version: 2
project_name: streamer

builds:
  - main: ./cmd/streamer
    env: [CGO_ENABLED=0]
    flags: [-trimpath]
    ldflags: ["-s -w -X main.version={{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"
    targets: [linux_amd64, linux_arm64, darwin_amd64, darwin_arm64, windows_amd64]

archives:
  - formats: [tar.gz]
    format_overrides:
      - goos: windows
        formats: [zip]
    files: [LICENSE, README.md, docs/*, deploy/alerts.yaml, deploy/streamer@.service, testdata/inbox/*, testdata/more-orders.csv]

checksum:
  name_template: checksums.txt

release:
  draft: true
