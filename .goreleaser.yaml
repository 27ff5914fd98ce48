# `goreleaser release --snapshot --clean` builds everything into dist/, and publishes nothing.
version: 2
project_name: kubectl-nodeport

builds:
  - main: ./cmd/kubectl-nodeport
    env: [CGO_ENABLED=0]
    targets:
      - linux_amd64
      - linux_arm64
      - linux_arm_7
      - darwin_amd64
      - darwin_arm64
      - windows_amd64
      - windows_arm64
    flags: [-trimpath]
    ldflags:
      - -s -w -X github.com/kubectl-nodeport/kubectl-nodeport/cmd/internal/cli.release=v{{ .Version }}
    mod_timestamp: "{{ .CommitTimestamp }}"

archives:
  - formats: [tar.gz]
    format_overrides:
      - goos: windows
        formats: [zip]
    files: [LICENSE, README.md] # krew requires the licence

checksum:
  name_template: checksums.txt

# The manifest is attached to the release. Sending it to an index is left to a person.
krews:
  - name: nodeport
    goarm: "7"
    skip_upload: true
    repository: {owner: kubernetes-sigs, name: krew-index}
    homepage: https://github.com/kubectl-nodeport/kubectl-nodeport
    short_description: Say why a NodePort fails, and how to fix it
    description: |
      Reads the Services, the pods and every node's iptables, nftables and
      routes, simulates connections through them, and names the rule at which
      they fail, with a fix that it has tried on the model.
    caveats: |
      Reading a node's rules takes exec into kube-proxy's pod, a temporary
      privileged pod, or ssh. To see what it would do:
        kubectl nodeport check --dry-run
      For completion through kubectl:
        ln -s kubectl-nodeport "${KREW_ROOT:-$HOME/.krew}/bin/kubectl_complete-nodeport"

release:
  github: {owner: kubectl-nodeport, name: kubectl-nodeport}
  prerelease: auto
  extra_files:
    - glob: dist/krew/nodeport.yaml
