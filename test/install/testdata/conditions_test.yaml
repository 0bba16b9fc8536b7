# For promtool: the alerts on the Rings' conditions. Each check lists every alert that fires at that time.
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
- name: a Ring stays unready, or recovers
  interval: 1m
  input_series:
  - series: 'signet_build_info{pod="a"}'
    values: 1x120
  - series: 'signet_ring_condition{ring="a", condition="Ready", status="False", reason="InvalidSpec"}'
    values: 1x30
  - series: 'signet_ring_condition{ring="a", condition="Stalled", status="True", reason="InvalidSpec"}'
    values: 1x30
  - series: 'signet_ring_condition{ring="a", condition="Reachable", status="False", reason="NotRegistered"}'
    values: 1x30
  - series: 'signet_ring_condition{ring="a", condition="Backfilled", status="False", reason="Suspended"}'
    values: 1x90
  - series: 'signet_ring_condition{ring="b", condition="Ready", status="False", reason="MissingRights"}'
    values: 1x5 stale
  - series: 'signet_ring_condition{ring="b", condition="Ready", status="True", reason="Registered"}'
    values: _x6 1x30
  promql_expr_test:
  - expr: &firing 'sum without (alertstate, severity) (ALERTS{alertstate="firing"})'
    eval_time: 5m
    exp_samples: []
  - expr: *firing
    eval_time: 15m
    exp_samples:
    - {labels: '{alertname="SignetRingNotReady", ring="a"}', value: 1}
  - expr: *firing
    eval_time: 70m
    exp_samples: []
- name: partitions stay without a holder, or are handed over
  interval: 1m
  input_series:
  - series: 'signet_build_info{pod="a"}'
    values: 1x120
  - series: 'signet_ring_condition{ring="a", condition="Assigned", status="False", reason="NoMembers"}'
    values: 1x30
  - series: 'signet_ring_condition{ring="b", condition="Assigned", status="False", reason="HandingOver"}'
    values: 1 stale
  promql_expr_test:
  - expr: *firing
    eval_time: 5m
    exp_samples: []
  - expr: *firing
    eval_time: 15m
    exp_samples:
    - {labels: '{alertname="SignetPartitionsUnassigned", ring="a"}', value: 1}
- name: each way of not serving is one alert, unless it passes
  interval: 1m
  input_series:
  - series: 'signet_build_info{pod="a"}'
    values: 1x120
  - series: 'signet_ring_condition{ring="a", condition="Assigned", status="False", reason="MemberNotServing"}'
    values: 1x30
  - series: 'signet_ring_condition{ring="b", condition="Assigned", status="False", reason="NotServed"}'
    values: 1x30
  - series: 'signet_ring_condition{ring="c", condition="Assigned", status="False", reason="ShardDown"}'
    values: 1x30
  - series: 'signet_ring_condition{ring="d", condition="Assigned", status="False", reason="NotServed"}'
    values: 1x2 stale
  promql_expr_test:
  - expr: *firing
    eval_time: 4m
    exp_samples: []
  - expr: *firing
    eval_time: 20m
    exp_samples:
    - {labels: '{alertname="SignetMemberNotServing", ring="a"}', value: 1}
    - {labels: '{alertname="SignetMemberNotServing", ring="b"}', value: 1}
    - {labels: '{alertname="SignetMemberNotServing", ring="c"}', value: 1}
- name: a Ring alternates between no member and one that does not serve
  interval: 1m
  input_series:
  - series: 'signet_build_info{pod="a"}'
    values: 1x120
  - series: 'signet_ring_condition{ring="a", condition="Assigned", status="False", reason="NoMembers"}'
    values: 1x3 stale _x3 1x3 stale
  - series: 'signet_ring_condition{ring="a", condition="Assigned", status="False", reason="NotServed"}'
    values: _x4 1x3 stale _x3 1x3
  promql_expr_test:
  - expr: *firing
    eval_time: 14m
    exp_samples:
    - {labels: '{alertname="SignetPartitionsUnassigned", ring="a"}', value: 1}
- name: objects without a partition, and a malformed Lease
  interval: 1m
  input_series:
  - series: 'signet_build_info{pod="a"}'
    values: 1x120
  - series: 'signet_ring_condition{ring="a", condition="Assigned", status="False", reason="ObjectsUnheld"}'
    values: 1x30
  - series: 'signet_ring_condition{ring="b", condition="LeasesValid", status="False", reason="MalformedLease"}'
    values: 1x30
  promql_expr_test:
  - expr: *firing
    eval_time: 5m
    exp_samples: []
  - expr: *firing
    eval_time: 15m
    exp_samples:
    - {labels: '{alertname="SignetObjectsUnheld", ring="a"}', value: 1}
    - {labels: '{alertname="SignetLeasesInvalid", ring="b"}', value: 1}
- name: a quarantine by the server, one by hand, and members that all fail
  interval: 1m
  input_series:
  - series: 'signet_build_info{pod="a"}'
    values: 1x120
  - series: 'signet_ring_condition{ring="a", condition="Quarantined", status="True", reason="Crashes"}'
    values: 1x30 stale
  - series: 'signet_ring_condition{ring="b", condition="Quarantined", status="True", reason="Requested"}'
    values: 1x90
  - series: 'signet_ring_condition{ring="c", condition="Assigned", status="False", reason="ReconcilesFailing"}'
    values: 1x30 stale
  promql_expr_test:
  - expr: *firing
    eval_time: 20m
    exp_samples:
    - {labels: '{alertname="SignetQuarantined", ring="a"}', value: 1}
    - {labels: '{alertname="SignetReconcilesFailing", ring="c"}', value: 1}
  - expr: *firing
    eval_time: 70m
    exp_samples:
    - {labels: '{alertname="SignetQuarantineForgotten", ring="b"}', value: 1}
- name: a cordon that is forgotten, and one that is not
  interval: 1m
  input_series:
  - series: 'signet_build_info{pod="a"}'
    values: 1x120
  - series: 'signet_ring_condition{ring="a", condition="Cordoned", status="True", reason="Requested"}'
    values: 1x90
  - series: 'signet_ring_condition{ring="b", condition="Cordoned", status="True", reason="Requested"}'
    values: 1x30 stale
  promql_expr_test:
  - expr: *firing
    eval_time: 30m
    exp_samples: []
  - expr: *firing
    eval_time: 70m
    exp_samples:
    - {labels: '{alertname="SignetMemberCordoned", ring="a"}', value: 1}
- name: uneven or noisy load, and a backfill that does not end
  interval: 1m
  input_series:
  - series: 'signet_build_info{pod="a"}'
    values: 1x120
  - series: 'signet_ring_condition{ring="a", condition="Balanced", status="False", reason="Uneven"}'
    values: 1x90
  - series: 'signet_ring_condition{ring="b", condition="Balanced", status="Unknown", reason="Uncertain"}'
    values: 1x90
  - series: 'signet_ring_condition{ring="c", condition="Backfilled", status="False", reason="InProgress"}'
    values: 1x90
  promql_expr_test:
  - expr: *firing
    eval_time: 50m
    exp_samples: []
  - expr: *firing
    eval_time: 70m
    exp_samples:
    - {labels: '{alertname="SignetRingUnbalanced", ring="a"}', value: 1}
    - {labels: '{alertname="SignetBackfillUnfinished", ring="c"}', value: 1}
- name: an object waits through a change of leader, or a busy backfill keeps up
  interval: 1m
  input_series:
  - series: 'signet_build_info{pod="a"}'
    values: 1x120
  - series: 'signet_backfill_oldest_waiting_seconds{ring="a", pod="a"}'
    values: 0+60x20 stale
  - series: 'signet_backfill_oldest_waiting_seconds{ring="a", pod="b"}'
    values: _x22 0+60x18 0x20
  - series: 'signet_ring_condition{ring="a", condition="Backfilled", status="False", reason="WaitingForDrain"}'
    values: 1x40 stale
  - series: 'signet_backfill_oldest_waiting_seconds{ring="b", pod="a"}'
    values: 30x50
  - series: 'signet_ring_condition{ring="b", condition="Backfilled", status="False", reason="InProgress"}'
    values: 1x50
  promql_expr_test:
  - expr: *firing
    eval_time: 10m
    exp_samples: []
  - expr: *firing
    eval_time: 20m
    exp_samples:
    - {labels: '{alertname="SignetObjectsWaiting", ring="a"}', value: 1}
  - expr: *firing
    eval_time: 30m
    exp_samples:
    - {labels: '{alertname="SignetObjectsWaiting", ring="a"}', value: 1}
  - expr: *firing
    eval_time: 37m
    exp_samples:
    - {labels: '{alertname="SignetObjectsWaiting", ring="a"}', value: 1}
  - expr: *firing
    eval_time: 48m
    exp_samples: []
- name: a cut webhook is one alert, which names its Ring
  interval: 1m
  input_series:
  - series: 'signet_build_info{pod="a"}'
    values: 1x120
  - series: 'apiserver_admission_webhook_fail_open_count{name="pods.signet.dev"}'
    values: 0+1x30
  - series: 'apiserver_admission_webhook_rejection_count{name="guard.pods.signet.dev", error_type="calling_webhook_error"}'
    values: 0+1x30
  - series: 'signet_ring_condition{ring="a", condition="Reachable", status="False", reason="CallFailed"}'
    values: 1x30
  - series: 'signet_ring_condition{ring="b", condition="Reachable", status="False", reason="CallFailed"}'
    values: 1x2 stale
  promql_expr_test:
  - expr: *firing
    eval_time: 4m
    exp_samples: []
  - expr: *firing
    eval_time: 8m
    exp_samples:
    - {labels: '{alertname="SignetRingUnreachable", ring="a"}', value: 1}
  - expr: *firing
    eval_time: 25m
    exp_samples:
    - {labels: '{alertname="SignetRingUnreachable", ring="a"}', value: 1}
- name: calls that fail because no server runs are one alert
  interval: 1m
  input_series:
  - series: 'signet_build_info{pod="a"}'
    values: 1 stale
  - series: 'apiserver_admission_webhook_fail_open_count{name="pods.signet.dev"}'
    values: 0+1x30
  - series: 'apiserver_admission_webhook_rejection_count{name="guard.pods.signet.dev", error_type="calling_webhook_error"}'
    values: 0+1x30
  promql_expr_test:
  - expr: *firing
    eval_time: 25m
    exp_samples:
    - {labels: '{alertname="SignetDown"}', value: 1}
- name: refused calls alone are an alert
  interval: 1m
  input_series:
  - series: 'signet_build_info{pod="a"}'
    values: 1x120
  - series: 'apiserver_admission_webhook_rejection_count{name="guard.pods.signet.dev", error_type="calling_webhook_error"}'
    values: 0+1x30
  promql_expr_test:
  - expr: *firing
    eval_time: 25m
    exp_samples:
    - {labels: '{alertname="SignetWebhookUnreachable"}', value: 1}
- name: denials, and others' webhooks, are none
  interval: 1m
  input_series:
  - series: 'signet_build_info{pod="a"}'
    values: 1x120
  - series: 'apiserver_admission_webhook_fail_open_count{name="other.example.com"}'
    values: 0+1x30
  - series: 'apiserver_admission_webhook_rejection_count{name="rings.signet.dev", error_type="no_error"}'
    values: 0+1x30
  promql_expr_test:
  - expr: *firing
    eval_time: 25m
    exp_samples: []
- name: a crash of the leader resolves nothing
  interval: 1m
  input_series:
  - series: 'signet_build_info{pod="a"}'
    values: 1x120
  - series: 'signet_ring_condition{ring="a", condition="Assigned", status="False", reason="NoMembers", pod="a"}'
    values: 1x15 stale
  - series: 'signet_ring_condition{ring="a", condition="Assigned", status="False", reason="NoMembers", pod="b"}'
    values: 1x30
  - series: 'signet_ring_failures{ring="a", pod="a"}'
    values: 1x15 stale
  - series: 'signet_ring_failures{ring="a", pod="b"}'
    values: _x17 0 1x12
  - series: 'signet_contested_objects{ring="a", pod="a"}'
    values: 1x15 stale
  - series: 'signet_contested_objects{ring="a", pod="b"}'
    values: _x17 0 1x12
  promql_expr_test:
  - expr: *firing
    eval_time: 15m
    exp_samples:
    - {labels: '{alertname="SignetPartitionsUnassigned", ring="a"}', value: 1}
    - {labels: '{alertname="SignetRingFailing", ring="a"}', value: 1}
    - {labels: '{alertname="SignetContested", ring="a"}', value: 1}
  - expr: *firing
    eval_time: 17m
    exp_samples:
    - {labels: '{alertname="SignetPartitionsUnassigned", ring="a"}', value: 1}
    - {labels: '{alertname="SignetRingFailing", ring="a"}', value: 1}
    - {labels: '{alertname="SignetContested", ring="a"}', value: 1}
  - expr: *firing
    eval_time: 22m
    exp_samples:
    - {labels: '{alertname="SignetPartitionsUnassigned", ring="a"}', value: 1}
    - {labels: '{alertname="SignetRingFailing", ring="a"}', value: 1}
    - {labels: '{alertname="SignetContested", ring="a"}', value: 1}
