# make krew fills in the version, the addresses and the checksums from the archives of make dist.
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: signet
spec:
  version: ${VERSION}
  shortDescription: See, preview and undo what Signet's Rings do
  description: |
    Signet stamps Kubernetes objects with a partition, an owner and a finalizer,
    so that a controller can run as many active replicas. This plugin shows who
    holds each object and why, previews a Ring before anything is installed,
    prints the roles that it needs, and removes it again with no server running.
  caveats: |
    For tab completion, link kubectl_complete-signet, in a folder on your PATH,
    to kubectl-signet.
  platforms:
  - selector:
      matchLabels: {os: "${OS}", arch: "${ARCH}"}
    uri: ${URI}
    sha256: ${SHA256}
    bin: ${BIN}
