version: "2"
linters:
  enable:
    - errorlint
    - gocritic
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    misspell:
      ignore-rules: [cancelled, cancelling]
  exclusions:
    presets: [std-error-handling]
    rules:
      # These assertions return the error that they have checked.
      - {linters: [errcheck], path: _test\.go, source: 'want(Reason|Error|Timeout)\('}
      # A gRPC stream ends with io.EOF itself; an error that wraps it is a failure.
      - {linters: [errorlint], path: ^curfewgrpc/, source: 'err [=!]= io\.EOF'}
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
formatters:
  enable: [gofmt]
