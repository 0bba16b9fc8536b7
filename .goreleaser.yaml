# `make release` runs GoReleaser with this file, through hack/release/build.sh.
version: 2
project_name: signet
dist: bin/release

# Every build is a snapshot, which needs no tag and publishes nothing. The workflow uploads the files that it has tested.
snapshot:
  version_template: "{{ .Env.VERSION }}"
changelog:
  disable: true

builds:
- &program
  id: signet-server
  binary: signet-server
  main: ./cmd/server
  env: [CGO_ENABLED=0]
  flags: [-trimpath]
  ldflags: [-s -w]
  mod_timestamp: "{{ .CommitTimestamp }}"
  targets: [linux_amd64, linux_arm64]
- <<: *program
  id: signet-run
  binary: signet-run
  main: ./cmd/signet-run
- <<: *program
  id: kubectl-signet
  binary: kubectl-signet
  main: ./cmd/kubectl-signet
  targets: [linux_amd64, linux_arm64, darwin_amd64, darwin_arm64, windows_amd64]

archives:
- &archive
  id: signet-server
  ids: [signet-server]
  name_template: "{{ .Binary }}_{{ .Version }}_{{ .Os }}_{{ .Arch }}"
  files: [LICENSE]
- <<: *archive
  id: signet-run
  ids: [signet-run]
- <<: *archive
  id: kubectl-signet
  ids: [kubectl-signet]
- id: manifests
  meta: true
  name_template: "signet-manifests_{{ .Version }}"
  files: [LICENSE, "config/**/*.yaml", "config/**/*.json", "examples/**/*.yaml"]

sboms:
- ids: [signet-server, signet-run, kubectl-signet]
  cmd: syft
  documents: ["{{ .ArtifactName }}.spdx.json"]
  args: [$artifact, --output, spdx-json=$document]
  env: [SYFT_CHECK_FOR_APP_UPDATE=false, SYFT_GOLANG_USE_PACKAGES_LIB=false]

checksum:
  name_template: checksums.txt

krews:
- name: signet
  ids: [kubectl-signet]
  skip_upload: true
  url_template: "{{ .Env.RELEASE_URL }}/{{ .ArtifactName }}"
  homepage: https://github.com/signet-k8s/signet
  short_description: See, preview and undo what Signet's Rings do
  description: |
    Signet stamps Kubernetes objects with a partition, an owner and a finalizer,
    so that a controller can run as many active replicas. This plugin shows who
    holds each object and why, previews a Ring before anything is installed,
    prints the roles that it needs, and removes it again with no server running.
  caveats: |
    For tab completion, link kubectl_complete-signet, in a folder on your PATH,
    to kubectl-signet.
  repository: {owner: signet-k8s, name: signet}
