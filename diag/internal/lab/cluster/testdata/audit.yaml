# Logs each request of the user that collects, as it arrives and as it ends.
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [ResponseStarted]
rules:
  - {level: Metadata, users: [exec]}
