# Prometheus rules for servers that are scraped, at their --admin address, as job "ethpush".
# The thresholds suit a chain with blocks every 12 s.
#
# increase() misses what a counter counted before its first scrape, as it does while a server
# catches up after downtime. So a rule for rare events takes the counter less its value before
# the window, or the whole counter if there is no such value or the server has restarted since.
groups:
  - name: ethpush
    rules:
      - record: ethpush:uptime_seconds
        expr: time() - process_start_time_seconds{job="ethpush"}

      - record: ethpush:deep_reorgs:total
        expr: ethpush_reorg_depth_blocks_count - ignoring (le) ethpush_reorg_depth_blocks_bucket{le=~"4(\\.0)?"}

      - record: ethpush:capacity_refusals:total
        expr: ethpush_refusals_total{limit=~"max-connections|max-filters|max-total-entries|max-lists|max-list-addresses|max-webhooks|max-webhook-entries"}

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
        expr: |
          (ethpush_missing_changes_total - (
            last_over_time(ethpush_missing_changes_total[10m] offset 15m) <= ethpush_missing_changes_total
            unless on (job, instance) ethpush:uptime_seconds < 15 * 60
          ) or ethpush_missing_changes_total) > 0
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} could not get some blocks' account changes; subscribers get -32002"

      - alert: EthpushChangesStayMissing
        expr: ethpush_missing_blocks > 0
        for: 30m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.instance }} still lacks the account changes of {{ $value }} blocks; add an archive node to --upstream"

      - alert: EthpushChangesLacking
        expr: ethpush_account_changes_lacking{part!="system_calls"} == 1
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "New blocks on {{ $labels.instance }} lack their {{ $labels.part }}; its status says why"

      - alert: EthpushChainHasOutrunOurRules
        # A block that has no account changes at all says nothing about replay's rules.
        expr: |
          ethpush_account_changes_lacking{part="system_calls"} == 1
          unless ignoring (part) ethpush_account_changes_lacking{part="account_changes"} == 1
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "Replay on {{ $labels.instance }} fails on every block, so system calls are lacking; after a fork, upgrade ethpush. Its status says why"

      - alert: EthpushReplayFallsBack
        expr: |
          (ethpush_replay_fallbacks_total - (
            last_over_time(ethpush_replay_fallbacks_total[10m] offset 1h) <= ethpush_replay_fallbacks_total
            unless on (job, instance) ethpush:uptime_seconds < 60 * 60
          ) or ethpush_replay_fallbacks_total) > 3
        labels: {severity: ticket}
        annotations:
          summary: "Replay on {{ $labels.instance }} does not reproduce blocks; after a fork, upgrade ethpush"

      - alert: EthpushDeepReorg
        expr: |
          (ethpush:deep_reorgs:total - (
            last_over_time(ethpush:deep_reorgs:total[10m] offset 15m) <= ethpush:deep_reorgs:total
            unless on (job, instance) ethpush:uptime_seconds < 15 * 60
          ) or ethpush:deep_reorgs:total) > 0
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

      - alert: EthpushWebhookRetrying
        expr: ethpush_client_webhooks{state="retrying"} > 0
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $value }} webhooks of {{ $labels.client }} are not getting through; the log of {{ $labels.instance }} says why"

      - alert: EthpushWebhookFailed
        expr: ethpush_client_webhooks{state="failed"} > 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "{{ $value }} webhooks of {{ $labels.client }} can't go on until they are moved; the log of {{ $labels.instance }} says why"

      - alert: EthpushWebhookNearsRetain
        expr: ethpush_client_webhook_retain_used_ratio > 0.75
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "A webhook of {{ $labels.client }} is behind by {{ $value | humanizePercentage }} of --retain; get it going, or raise that"

      - alert: EthpushAtCapacity
        expr: |
          (ethpush:capacity_refusals:total - (
            last_over_time(ethpush:capacity_refusals:total[10m] offset 10m) <= ethpush:capacity_refusals:total
            unless on (job, instance) ethpush:uptime_seconds < 10 * 60
          ) or ethpush:capacity_refusals:total) > 0
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.instance }} has reached --{{ $labels.limit }}"
