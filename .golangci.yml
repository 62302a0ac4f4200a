version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
    - gocritic
    - intrange
    - misspell
    - modernize
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
  settings:
    modernize:
      disable:
        - stringsbuilder # The loops here join a handful of short strings.
    misspell:
      ignore-rules:
        - distruption # Cluster Autoscaler spells a flag so.
  exclusions:
    presets:
      - std-error-handling
    rules:
      - path: _test\.go
        linters: [unparam] # A builder of test objects is clearer with the value spelt at each call.
formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - example.com/why-pending
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
