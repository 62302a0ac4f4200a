# The krew manifest of kubectl why-not-scaled-down, before a build. `go run ./internal/cmd/release` writes it to
# dist/plugins/why-not-scaled-down.yaml with the version, and with each archive's address and sha256.
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: why-not-scaled-down
spec:
  shortDescription: Say why a node is not scaled down
  description: |
    Replays the decision of Cluster Autoscaler or Karpenter on a node. It lists
    every blocker, says when the node will go, and prints a fix that it has
    checked. It only reads.
  caveats: |
    Try it with no cluster:
      kubectl why-not-scaled-down --demo
    For completion, link it under a second name in a folder on your PATH:
      ln -s "$(command -v kubectl-why_not_scaled_down)" kubectl_complete-why_not_scaled_down
  platforms:
    - selector: {matchLabels: {os: linux, arch: amd64}}
      uri: why-not-scaled-down_linux_amd64.tar.gz
      bin: kubectl-why_not_scaled_down
    - selector: {matchLabels: {os: linux, arch: arm64}}
      uri: why-not-scaled-down_linux_arm64.tar.gz
      bin: kubectl-why_not_scaled_down
    - selector: {matchLabels: {os: darwin, arch: amd64}}
      uri: why-not-scaled-down_darwin_amd64.tar.gz
      bin: kubectl-why_not_scaled_down
    - selector: {matchLabels: {os: darwin, arch: arm64}}
      uri: why-not-scaled-down_darwin_arm64.tar.gz
      bin: kubectl-why_not_scaled_down
    - selector: {matchLabels: {os: windows, arch: amd64}}
      uri: why-not-scaled-down_windows_amd64.zip
      bin: kubectl-why_not_scaled_down.exe
    - selector: {matchLabels: {os: windows, arch: arm64}}
      uri: why-not-scaled-down_windows_arm64.zip
      bin: kubectl-why_not_scaled_down.exe
