# docs/operations.md says what to do about each alert.
#
# A crash of the leader must resolve no alert. So a rule uses signet_ring_condition, which every replica exports, or
# looks back some minutes where the new leader must find the fault again.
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
        description: Tables and the backfill stand still, and the Rings' conditions are stale.
    - alert: SignetWebhookUnreachable
      # The API server's metrics name no Ring, so this gives way to SignetRingUnreachable, and to SignetDown.
      expr: |
        (
          sum(rate(apiserver_admission_webhook_fail_open_count{name=~".+[.]signet[.]dev"}[5m])) > 0
          or
          sum(rate(apiserver_admission_webhook_rejection_count{
            name=~".+[.]signet[.]dev", error_type="calling_webhook_error"}[5m])) > 0
        )
        unless on () signet_ring_condition{condition="Reachable", status="False", reason!="NotRegistered"}
        unless on () absent(signet_build_info)
      for: 10m
      labels: {severity: critical}
      annotations:
        summary: Some of the API server's calls to Signet fail, although the probes pass.
        description: Requests are refused or go unstamped. One replica or one API server may be cut off.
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
        description: >-
          One in a hundred requests for Ring {{ $labels.ring }} takes {{ $value | humanizeDuration }} or more.
    - alert: SignetExpressionsFailing
      expr: sum by (ring) (rate(signet_expression_failures_total[15m])) > 0
      for: 30m
      labels: {severity: warning}
      annotations:
        summary: A Ring's expression fails on new objects.
        description: Objects of Ring {{ $labels.ring }} get the default key, or no owner.
    - alert: SignetRingNotReady
      expr: |
        max by (ring) (
          signet_ring_condition{condition="Ready", status!="True"}
          or signet_ring_condition{condition="Stalled", status="True"}
        )
      for: 10m
      labels: {severity: warning}
      annotations:
        summary: A Ring is not ready.
        description: Ring {{ $labels.ring }} stamps nothing. Its Ready condition says why.
    - alert: SignetMemberNotServing
      expr: max by (ring) (signet_ring_condition{condition="Assigned", reason=~"MemberNotServing|NotServed|ShardDown"})
      for: 5m
      labels: {severity: critical}
      annotations:
        summary: A member cannot serve, is not working on its partitions, or is down.
        description: The Assigned condition of Ring {{ $labels.ring }} names the member.
    - alert: SignetReconcilesFailing
      expr: max by (ring) (signet_ring_condition{condition="Assigned", reason="ReconcilesFailing"})
      for: 5m
      labels: {severity: critical}
      annotations:
        summary: Nearly every reconcile fails, and no member does better.
        description: The Assigned condition of Ring {{ $labels.ring }} names the members. Look at what they depend on.
    - alert: SignetPartitionsUnassigned
      # This takes the reasons of the alerts above too, or a Ring that alternates between reasons would fire neither.
      expr: |
        max by (ring) (signet_ring_condition{condition="Assigned", status!="True", reason!="ObjectsUnheld"})
        unless on (ring) ALERTS{alertname=~"SignetMemberNotServing|SignetReconcilesFailing", alertstate="firing"}
      for: 10m
      labels: {severity: critical}
      annotations:
        summary: Partitions have no holder that works on them.
        description: Nobody reconciles some objects of Ring {{ $labels.ring }}. Its Assigned condition says why.
    - alert: SignetObjectsUnheld
      expr: max by (ring) (signet_ring_condition{condition="Assigned", reason="ObjectsUnheld"})
      for: 10m
      labels: {severity: warning}
      annotations:
        summary: A controller is asked to reconcile objects that have no partition.
        description: The Assigned condition of Ring {{ $labels.ring }} says what to add to it.
    - alert: SignetQuarantined
      expr: max by (ring) (signet_ring_condition{condition="Quarantined", reason!="Requested"})
      for: 1m
      labels: {severity: warning}
      annotations:
        summary: An object crashes or blocks its holders, or cannot be decoded.
        description: The Quarantined condition of Ring {{ $labels.ring }} names it, or its partition. Nobody works on it.
    - alert: SignetQuarantineForgotten
      expr: max by (ring) (signet_ring_condition{condition="Quarantined", reason="Requested"})
      for: 1h
      labels: {severity: warning}
      annotations:
        summary: An object has been in quarantine by hand for an hour.
        description: The Quarantined condition of Ring {{ $labels.ring }} names it. Nobody works on it.
    - alert: SignetMemberCordoned
      expr: max by (ring) (signet_ring_condition{condition="Cordoned"})
      for: 1h
      labels: {severity: warning}
      annotations:
        summary: A member has been cordoned for an hour.
        description: The Cordoned condition of Ring {{ $labels.ring }} names it. The other members do its work.
    - alert: SignetLeasesInvalid
      expr: max by (ring) (signet_ring_condition{condition="LeasesValid", status!="True"})
      for: 10m
      labels: {severity: warning}
      annotations:
        summary: A Lease is malformed, or is not being renewed.
        description: The LeasesValid condition of Ring {{ $labels.ring }} names it.
    - alert: SignetRingUnbalanced
      expr: |
        max by (ring) (
          max_over_time(signet_ring_condition{condition="Balanced", status!="True", reason!="Uncertain"}[5m])
        )
      for: 1h
      labels: {severity: warning}
      annotations:
        summary: A Ring's load stays uneven, or cannot be measured.
        description: The Balanced condition of Ring {{ $labels.ring }} says why.
    - alert: SignetBackfillUnfinished
      expr: |
        max by (ring) (
          signet_ring_condition{condition="Backfilled", status!="True", reason!~"Failing|Contested|Suspended"}
        )
      for: 1h
      labels: {severity: warning}
      annotations:
        summary: A Ring's backfill has had work left for an hour.
        description: The Backfilled condition of Ring {{ $labels.ring }} says what is left.
    - alert: SignetObjectsWaiting
      # A new leader times each wait from zero, so the last one's figure stands until the backfill is done.
      expr: |
        max by (ring) (max_over_time(signet_backfill_oldest_waiting_seconds[15m])) > 600
        and on (ring) signet_ring_condition{condition="Backfilled", status!="True"}
      for: 5m
      labels: {severity: warning}
      annotations:
        summary: Objects are waiting for a stamp.
        description: >-
          An object of Ring {{ $labels.ring }} has waited {{ $value | humanizeDuration }}, and may be seen by no member.
    - alert: SignetRingUnreachable
      expr: max by (ring) (signet_ring_condition{condition="Reachable", status="False", reason!="NotRegistered"})
      for: 5m
      labels: {severity: critical}
      annotations:
        summary: The API server does not reach a Ring's webhook.
        description: The probes of Ring {{ $labels.ring }} fail. Its Reachable condition has the API server's error.
    - alert: SignetRingFailing
      expr: max by (ring) (max_over_time(signet_ring_failures[5m])) > 0
      for: 10m
      labels: {severity: warning}
      annotations:
        summary: The server's requests for a Ring keep failing.
        description: >-
          Ring {{ $labels.ring }} has objects that cannot be read, patched or released.
          Its Backfilled condition names them.
    - alert: SignetContested
      expr: max by (ring) (max_over_time(signet_contested_objects[5m])) > 0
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
      expr: sum by (ring) (last_over_time(signet_deletions_waiting[2m])) > 0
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
