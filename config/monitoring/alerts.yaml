# docs/operations.md says what to do about each alert.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: signet
  namespace: signet-system
spec:
  groups:
  - name: signet
    rules:
    - alert: SignetDown
      expr: absent(signet_build_info)
      for: 5m
      labels: {severity: critical}
      annotations:
        summary: No Signet server is being scraped.
        description: New objects are refused or go unstamped, and no partition moves.
    - alert: SignetNoLeader
      expr: max(leader_election_master_status{name="signet-leader"}) == 0
      for: 5m
      labels: {severity: critical}
      annotations:
        summary: No Signet server is the leader.
        description: Tables and the backfill stand still, and the alerts about Rings are blind.
    - alert: SignetWebhookUnreachable
      expr: |
        sum by (name) (rate(apiserver_admission_webhook_fail_open_count{name=~".+[.]signet[.]dev"}[5m])) > 0
        or
        sum by (name) (rate(apiserver_admission_webhook_rejection_count{name=~".+[.]signet[.]dev", error_type="calling_webhook_error"}[5m])) > 0
      for: 10m
      labels: {severity: critical}
      annotations:
        summary: The API server cannot call Signet's webhook.
        description: Calls to {{ $labels.name }} fail, so requests are refused or go unstamped.
    - alert: SignetAdmissionErrors
      expr: sum by (ring) (rate(signet_admission_requests_total{outcome="error"}[5m])) > 0
      for: 10m
      labels: {severity: warning}
      annotations:
        summary: Signet's webhook answers with errors.
        description: Requests for Ring {{ $labels.ring }} are refused or go unstamped.
    - alert: SignetAdmissionSlow
      expr: histogram_quantile(0.99, sum by (ring, le) (rate(signet_admission_duration_seconds_bucket[5m]))) > 0.5
      for: 15m
      labels: {severity: warning}
      annotations:
        summary: Signet's webhook is slow.
        description: One in a hundred requests for Ring {{ $labels.ring }} takes {{ $value | humanizeDuration }} or more.
    - alert: SignetExpressionsFailing
      expr: sum by (ring) (rate(signet_expression_failures_total[15m])) > 0
      for: 30m
      labels: {severity: warning}
      annotations:
        summary: A Ring's expression fails on new objects.
        description: Objects of Ring {{ $labels.ring }} get the default key, or no owner.
    - alert: SignetRingNotReady
      expr: max by (ring) (signet_ring_ready) == 0
      for: 10m
      labels: {severity: warning}
      annotations:
        summary: A Ring is not ready.
        description: Ring {{ $labels.ring }} stamps nothing. Its Ready condition says why.
    - alert: SignetPartitionsUnassigned
      expr: max by (ring) (signet_ring_unassigned_partitions) > 0
      for: 10m
      labels: {severity: critical}
      annotations:
        summary: Partitions have no holder.
        description: Nobody reconciles the objects in {{ $value }} partitions of Ring {{ $labels.ring }}.
    - alert: SignetObjectsWaiting
      expr: max by (ring) (signet_backfill_oldest_waiting_seconds) > 600
      for: 5m
      labels: {severity: warning}
      annotations:
        summary: Objects are waiting for a stamp.
        description: An object of Ring {{ $labels.ring }} has waited {{ $value | humanizeDuration }}, and may be seen by no member.
    - alert: SignetRingUnreachable
      expr: max by (ring) (signet_ring_reachable) == 0
      for: 5m
      labels: {severity: critical}
      annotations:
        summary: The API server does not reach a Ring's webhook.
        description: The probes of Ring {{ $labels.ring }} fail. Its Reachable condition has the API server's error.
    - alert: SignetMemberNotServing
      expr: max by (ring) (signet_ring_members_not_serving) > 0
      for: 5m
      labels: {severity: critical}
      annotations:
        summary: A member cannot serve.
        description: Ring {{ $labels.ring }} has {{ $value }} members with a problem. Its Assigned condition says what it is.
    - alert: SignetRingFailing
      expr: max by (ring) (signet_ring_failures) > 0
      for: 10m
      labels: {severity: warning}
      annotations:
        summary: The server's requests for a Ring keep failing.
        description: Ring {{ $labels.ring }} has objects that cannot be read, patched or released. Its Backfilled condition names them.
    - alert: SignetContested
      expr: max by (ring) (signet_contested_objects) > 0
      for: 10m
      labels: {severity: warning}
      annotations:
        summary: Another writer keeps undoing Signet's writes.
        description: Ring {{ $labels.ring }} has {{ $value }} contested objects. Its Backfilled condition names them.
    - alert: SignetMembersFenced
      # increase extrapolates, so two fences come to a little more than 2.
      expr: sum by (ring) (increase(signet_fences_total[30m])) > 2.5
      labels: {severity: warning}
      annotations:
        summary: Members keep losing their Leases.
        description: Three or more members of Ring {{ $labels.ring }} were fenced in half an hour.
    - alert: SignetDeletionsWaiting
      expr: sum by (ring) (signet_deletions_waiting) > 0
      for: 1h
      labels: {severity: warning}
      annotations:
        summary: Deletions keep waiting for dependents.
        description: For an hour, Ring {{ $labels.ring }} has always had a deleted owner waiting.
    - alert: SignetDeletionTimedOut
      expr: sum by (ring) (increase(signet_deletion_timeouts_total[1h])) > 0
      labels: {severity: warning}
      annotations:
        summary: An owner went before its dependents.
        description: Ring {{ $labels.ring }} released an owner at its timeout, with dependents left.
    - alert: SignetCertificateExpiring
      expr: min by (certificate) (signet_certificate_expiry_timestamp_seconds) - time() < 14 * 86400
      for: 15m
      labels: {severity: warning}
      annotations:
        summary: A certificate of Signet's expires within 14 days.
        description: The {{ $labels.certificate }} certificate has {{ $value | humanizeDuration }} left.
