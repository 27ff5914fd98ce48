# Gates a new cluster. It expects a checkout of kubectl-nodeport in
# tools/kubectl-nodeport, such as a submodule, and a kubeconfig in the secret KUBECONFIG.
name: Check the cluster

on: workflow_dispatch

permissions:
  contents: read

jobs:
  nodeport:
    runs-on: ubuntu-latest # for --probe, it must be able to reach the nodes
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
        with:
          submodules: true
      - uses: actions/setup-go@v5
        with:
          go-version-file: tools/kubectl-nodeport/go.mod
          cache-dependency-path: tools/kubectl-nodeport/go.sum
      - run: go install -C tools/kubectl-nodeport ./cmd/kubectl-nodeport
      - name: Wait until the cluster's network works
        env:
          KUBECONFIG_TEXT: ${{ secrets.KUBECONFIG }}
        run: |
          (umask 077 && printf '%s\n' "$KUBECONFIG_TEXT" > "$RUNNER_TEMP/kubeconfig")
          kubectl-nodeport check --kubeconfig "$RUNNER_TEMP/kubeconfig" \
            --scope cluster --wait 5m --expect-nodes 3 --canary --probe \
            --save bundle.tar.gz --force -o markdown >> "$GITHUB_STEP_SUMMARY"
      # The bundle shows the cluster's names, addresses and rules to all who can read this run.
      - if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: nodeport-bundle
          path: bundle.tar.gz
