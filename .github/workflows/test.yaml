name: Test

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  # The tests that need only Go. Those against the kernel and a real cluster need
  # root and cgroup v1, which hosted runners lack; .ci/run runs them.
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - run: go vet -tags lab ./...
      - run: go test -tags release ./...
      - uses: goreleaser/goreleaser-action@v6
        with:
          version: "~> v2"
          args: check
