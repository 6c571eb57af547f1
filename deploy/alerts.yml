# Prometheus rules for servers that are scraped, at their --admin address, as job "ethpush".
# The thresholds suit a chain with blocks every 12 s.
groups:
  - name: ethpush
    rules:
      - alert: EthpushDown
        expr: up{job="ethpush"} == 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} is not running"

      - alert: EthpushNotReady
        expr: ethpush_ready == 0
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} is not ready; GET /readyz says why"

      - alert: EthpushHeadIsOld
        expr: ethpush_head_age_seconds > 120
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} has no recent block; is the upstream still syncing?"

      - alert: EthpushAccountChangesLag
        # At 128 blocks a default geth has dropped the state, and the changes are lost.
        expr: ethpush_account_lag_blocks > 32
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "Account updates on {{ $labels.instance }} are {{ $value }} blocks behind"

      - alert: EthpushChangesMissing
        expr: increase(ethpush_missing_changes_total[15m]) > 0
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} could not get some blocks' account changes; subscribers get -32002"

      - alert: EthpushReplayFallsBack
        expr: increase(ethpush_replay_fallbacks_total[1h]) > 3
        labels: {severity: ticket}
        annotations:
          summary: "Replay on {{ $labels.instance }} does not reproduce blocks; after a fork, upgrade ethpush"

      - alert: EthpushDeepReorg
        expr: increase(ethpush_reorg_depth_blocks_count[15m]) > ignoring(le) increase(ethpush_reorg_depth_blocks_bucket{le=~"4(\\.0)?"}[15m])
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.instance }} saw a re-org of more than 4 blocks"

      - alert: EthpushUpstreamErrors
        expr: sum by (instance, upstream) (rate(ethpush_upstream_errors_total[5m])) > 0.1
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.upstream }} keeps failing {{ $labels.instance }}"

      - alert: EthpushSlowDelivery
        expr: histogram_quantile(0.9, rate(ethpush_delivery_seconds_bucket[10m])) > 1
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.instance }} takes over a second to write a block out; add a server"

      - alert: EthpushAtCapacity
        expr: increase(ethpush_refusals_total{limit=~"max-connections|max-filters|max-total-entries"}[10m]) > 0
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.instance }} has reached --{{ $labels.limit }}"
