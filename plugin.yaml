# The krew manifest of kubectl why-pending, before a build. `go run ./internal/cmd/release` writes it to
# dist/plugins/why-pending.yaml with the version, and with each archive's address and sha256.
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: why-pending
spec:
  shortDescription: Say why a pod is Pending, and how to fix it
  description: |
    Follows a Pending pod through admission, the scheduler, Cluster Autoscaler
    or Karpenter, the cloud and the kubelet. It names the cause and prints a
    fix that it has checked. It only reads.
  caveats: |
    Try it with no cluster:
      kubectl why-pending --demo
    For completion, link it under a second name in a folder on your PATH:
      ln -s "$(command -v kubectl-why_pending)" kubectl_complete-why_pending
  platforms:
    - selector: {matchLabels: {os: linux, arch: amd64}}
      uri: why-pending_linux_amd64.tar.gz
      bin: kubectl-why_pending
    - selector: {matchLabels: {os: linux, arch: arm64}}
      uri: why-pending_linux_arm64.tar.gz
      bin: kubectl-why_pending
    - selector: {matchLabels: {os: darwin, arch: amd64}}
      uri: why-pending_darwin_amd64.tar.gz
      bin: kubectl-why_pending
    - selector: {matchLabels: {os: darwin, arch: arm64}}
      uri: why-pending_darwin_arm64.tar.gz
      bin: kubectl-why_pending
    - selector: {matchLabels: {os: windows, arch: amd64}}
      uri: why-pending_windows_amd64.zip
      bin: kubectl-why_pending.exe
    - selector: {matchLabels: {os: windows, arch: arm64}}
      uri: why-pending_windows_arm64.zip
      bin: kubectl-why_pending.exe
