version: "2"

linters:
  default: standard
  enable:
    - depguard
    - errorlint
    - misspell
    - nolintlint
    - unconvert
    - usestdlibvars
  settings:
    # Imports point one way. Each rule lists all of internal/ that a folder may import.
    # "streams$" is that package without the streams below it, which only app may name.
    depguard:
      rules:
        chain:
          files: ["**/internal/chain/**", "!$test"]
          list-mode: lax
          deny: &internal
            - pkg: github.com/ethpush/ethpush/internal
              desc: see the direction of imports in docs/architecture.md
          allow:
            - github.com/ethpush/ethpush/internal/chain
        upstream:
          files: ["**/internal/upstream/**", "!$test"]
          list-mode: lax
          deny: *internal
          allow:
            - github.com/ethpush/ethpush/internal/jsonrpc
            - github.com/ethpush/ethpush/internal/metrics
            - github.com/ethpush/ethpush/internal/retry
        ingest:
          files: ["**/internal/ingest/**", "!$test"]
          list-mode: lax
          deny: *internal
          allow:
            - github.com/ethpush/ethpush/internal/ingest
            - github.com/ethpush/ethpush/internal/store
            - github.com/ethpush/ethpush/internal/upstream
            - github.com/ethpush/ethpush/internal/chain
            - github.com/ethpush/ethpush/internal/metrics
            - github.com/ethpush/ethpush/internal/retry
        store:
          files: ["**/internal/store/**", "!**/internal/store/cluster/local/**", "!$test"]
          list-mode: lax
          deny: *internal
          allow:
            - github.com/ethpush/ethpush/internal/store
            - github.com/ethpush/ethpush/internal/chain
            - github.com/ethpush/ethpush/internal/metrics
            - github.com/ethpush/ethpush/internal/retry
        streams:
          files: ["**/internal/streams/**", "!$test"]
          list-mode: lax
          deny: *internal
          allow:
            - github.com/ethpush/ethpush/internal/streams$
            - github.com/ethpush/ethpush/internal/chain
        deliver:
          files: ["**/internal/deliver/**", "!$test"]
          list-mode: lax
          deny: *internal
          allow:
            - github.com/ethpush/ethpush/internal/deliver
            - github.com/ethpush/ethpush/internal/streams$
            - github.com/ethpush/ethpush/internal/store
            - github.com/ethpush/ethpush/internal/fair
            - github.com/ethpush/ethpush/internal/chain
            - github.com/ethpush/ethpush/internal/metrics
            - github.com/ethpush/ethpush/internal/retry
        serve:
          files: ["**/internal/serve/**", "!$test"]
          list-mode: lax
          deny: *internal
          allow:
            - github.com/ethpush/ethpush/internal/serve
            - github.com/ethpush/ethpush/internal/deliver
            - github.com/ethpush/ethpush/internal/streams$
            - github.com/ethpush/ethpush/internal/store
            - github.com/ethpush/ethpush/internal/fair
            - github.com/ethpush/ethpush/internal/upstream
            - github.com/ethpush/ethpush/internal/chain
            - github.com/ethpush/ethpush/internal/jsonrpc
            - github.com/ethpush/ethpush/internal/metrics
            - github.com/ethpush/ethpush/internal/retry
        oracle:
          files: ["**/internal/testkit/*.go", "**/internal/testkit/guarantee/**", "!$test"]
          list-mode: lax
          deny: *internal
          allow:
            - github.com/ethpush/ethpush/internal/testkit
            - github.com/ethpush/ethpush/internal/dev
            - github.com/ethpush/ethpush/internal/retry
  exclusions:
    presets:
      - std-error-handling
    paths:
      - node_modules

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
