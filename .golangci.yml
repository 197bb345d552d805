version: "2"
linters:
  default: standard
  enable:
    - errorlint
    - forbidigo
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    forbidigo:
      forbid:
        - pattern: \.Page$
          pkg: internal/disk$
          msg: Reach the shared page through a method of wal.Log or disk.Dir.
      analyze-types: true
  exclusions:
    rules:
      - path: ^internal/(disk|wal)/|_test\.go
        linters: [forbidigo]
      # Examples leave out error handling, to show one thing each.
      - path: example_test\.go
        linters: [errcheck]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
formatters:
  enable: [gofmt]
