# Gates a new cluster. It expects a checkout of kubectl-nodeport in
# tools/kubectl-nodeport, such as a submodule, and KUBECONFIG as a variable of type File.
nodeport:
  image: docker.io/library/golang:1.26
  timeout: 20m
  variables:
    GIT_SUBMODULE_STRATEGY: normal
  script:
    - go install -C tools/kubectl-nodeport ./cmd/kubectl-nodeport
    - kubectl-nodeport check --scope cluster --wait 5m --expect-nodes 3 --canary --probe --save bundle.tar.gz --force -o junit > nodeport.xml
  artifacts:
    when: always
    access: developer # the bundle shows the cluster's names, addresses and rules
    paths: [bundle.tar.gz]
    reports:
      junit: nodeport.xml
