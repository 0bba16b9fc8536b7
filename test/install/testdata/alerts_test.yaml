# For promtool. Each check lists every alert that fires at that time.
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
- name: one replica is enough, and none is not
  interval: 1m
  input_series:
  - series: 'signet_build_info{pod="a"}'
    values: 1x5 stale
  - series: 'signet_build_info{pod="b"}'
    values: 1x20 stale
  promql_expr_test:
  - expr: &firing 'sum without (alertstate, severity) (ALERTS{alertstate="firing"})'
    eval_time: 20m
    exp_samples: []
  - expr: *firing
    eval_time: 30m
    exp_samples:
    - {labels: '{alertname="SignetDown"}', value: 1}
- name: a change of leader is quiet, and no leader is not
  interval: 1m
  input_series:
  - series: 'signet_build_info{pod="a"}'
    values: 1x120
  - series: 'leader_election_master_status{name="signet-leader", pod="a"}'
    values: 1x9 0x50
  - series: 'leader_election_master_status{name="signet-leader", pod="b"}'
    values: 0x10 1x9 0x40
  - series: 'leader_election_master_status{name="other"}'
    values: 1x60
  promql_expr_test:
  - expr: *firing
    eval_time: 20m
    exp_samples: []
  - expr: *firing
    eval_time: 30m
    exp_samples:
    - {labels: '{alertname="SignetNoLeader"}', value: 1}
- name: calls fail under both policies, which is one alert
  interval: 1m
  input_series:
  - series: 'signet_build_info{pod="a"}'
    values: 1x120
  - series: 'apiserver_admission_webhook_fail_open_count{name="pods.signet.dev"}'
    values: 0+1x30
  - series: 'apiserver_admission_webhook_fail_open_count{name="other.example.com"}'
    values: 0+1x30
  - series: 'apiserver_admission_webhook_rejection_count{name="secrets.signet.dev", error_type="calling_webhook_error"}'
    values: 0+1x30
  - series: 'apiserver_admission_webhook_rejection_count{name="rings.signet.dev", error_type="no_error"}'
    values: 0+1x30
  promql_expr_test:
  - expr: *firing
    eval_time: 5m
    exp_samples: []
  - expr: *firing
    eval_time: 20m
    exp_samples:
    - {labels: '{alertname="SignetWebhookUnreachable"}', value: 1}
- name: errors go on, or come once
  interval: 1m
  input_series:
  - series: 'signet_build_info{pod="a"}'
    values: 1x120
  - series: 'signet_admission_requests_total{ring="a", outcome="error"}'
    values: 0+1x30
  - series: 'signet_admission_requests_total{ring="b", outcome="error"}'
    values: 0 1x30
  - series: 'signet_admission_requests_total{ring="b", outcome="deferred"}'
    values: 0+9x30
  promql_expr_test:
  - expr: *firing
    eval_time: 5m
    exp_samples: []
  - expr: *firing
    eval_time: 20m
    exp_samples:
    - {labels: '{alertname="SignetAdmissionErrors", ring="a"}', value: 1}
- name: a tenth of one Ring's requests are slow
  interval: 1m
  input_series:
  - series: 'signet_build_info{pod="a"}'
    values: 1x120
  - series: 'signet_admission_duration_seconds_bucket{ring="a", le="0.2187"}'
    values: 0+90x30
  - series: 'signet_admission_duration_seconds_bucket{ring="a", le="1.9683"}'
    values: 0+100x30
  - series: 'signet_admission_duration_seconds_bucket{ring="a", le="+Inf"}'
    values: 0+100x30
  - series: 'signet_admission_duration_seconds_bucket{ring="b", le="0.2187"}'
    values: 0+100x30
  - series: 'signet_admission_duration_seconds_bucket{ring="b", le="1.9683"}'
    values: 0+100x30
  - series: 'signet_admission_duration_seconds_bucket{ring="b", le="+Inf"}'
    values: 0+100x30
  promql_expr_test:
  - expr: *firing
    eval_time: 10m
    exp_samples: []
  - expr: *firing
    eval_time: 20m
    exp_samples:
    - {labels: '{alertname="SignetAdmissionSlow", ring="a"}', value: 1}
- name: expressions keep failing, or fail once
  interval: 1m
  input_series:
  - series: 'signet_build_info{pod="a"}'
    values: 1x120
  - series: 'signet_expression_failures_total{ring="a"}'
    values: 0+1x60
  - series: 'signet_expression_failures_total{ring="b"}'
    values: 0 1x60
  promql_expr_test:
  - expr: *firing
    eval_time: 20m
    exp_samples: []
  - expr: *firing
    eval_time: 40m
    exp_samples:
    - {labels: '{alertname="SignetExpressionsFailing", ring="a"}', value: 1}
- name: three fences, or two
  interval: 1m
  input_series:
  - series: 'signet_build_info{pod="a"}'
    values: 1x120
  - series: 'signet_fences_total{ring="a"}'
    values: 0x30 1x4 2x4 3x50
  - series: 'signet_fences_total{ring="b"}'
    values: 0x30 1x4 2x60
  promql_expr_test:
  - expr: *firing
    eval_time: 39m
    exp_samples: []
  - expr: *firing
    eval_time: 45m
    exp_samples:
    - {labels: '{alertname="SignetMembersFenced", ring="a"}', value: 1}
  - expr: *firing
    eval_time: 80m
    exp_samples: []
- name: deletions wait for an hour, or for the default timeout
  interval: 1m
  input_series:
  - series: 'signet_build_info{pod="a"}'
    values: 1x120
  - series: 'signet_deletions_waiting{ring="a"}'
    values: 1x90
  - series: 'signet_deletions_waiting{ring="b"}'
    values: 1x10 0x80
  promql_expr_test:
  - expr: *firing
    eval_time: 50m
    exp_samples: []
  - expr: *firing
    eval_time: 70m
    exp_samples:
    - {labels: '{alertname="SignetDeletionsWaiting", ring="a"}', value: 1}
- name: one deletion times out
  interval: 1m
  input_series:
  - series: 'signet_build_info{pod="a"}'
    values: 1x120
  - series: 'signet_deletion_timeouts_total{ring="a"}'
    values: 0x10 1x100
  promql_expr_test:
  - expr: *firing
    eval_time: 5m
    exp_samples: []
  - expr: *firing
    eval_time: 15m
    exp_samples:
    - {labels: '{alertname="SignetDeletionTimedOut", ring="a"}', value: 1}
  - expr: *firing
    eval_time: 80m
    exp_samples: []
- name: one Ring's patches keep failing, and another's recover
  interval: 1m
  input_series:
  - series: 'signet_build_info{pod="a"}'
    values: 1x120
  - series: 'signet_ring_failures{ring="a"}'
    values: 3x30
  - series: 'signet_ring_failures{ring="b"}'
    values: 3x2 0x28
  promql_expr_test:
  - expr: *firing
    eval_time: 4m
    exp_samples: []
  - expr: *firing
    eval_time: 12m
    exp_samples:
    - {labels: '{alertname="SignetRingFailing", ring="a"}', value: 1}
- name: one Ring's fight lasts, and another's ends
  interval: 1m
  input_series:
  - series: 'signet_build_info{pod="a"}'
    values: 1x120
  - series: 'signet_contested_objects{ring="a"}'
    values: 2x30
  - series: 'signet_contested_objects{ring="b"}'
    values: 1x3 0x27
  promql_expr_test:
  - expr: *firing
    eval_time: 5m
    exp_samples: []
  - expr: *firing
    eval_time: 15m
    exp_samples:
    - {labels: '{alertname="SignetContested", ring="a"}', value: 1}
- name: one replica's certificate has 13 days left
  interval: 1m
  input_series:
  - series: 'signet_build_info{pod="a"}'
    values: 1x120
  - series: 'signet_certificate_expiry_timestamp_seconds{certificate="serving", pod="a"}'
    values: 1123200x30
  - series: 'signet_certificate_expiry_timestamp_seconds{certificate="serving", pod="b"}'
    values: 7776000x30
  - series: 'signet_certificate_expiry_timestamp_seconds{certificate="ca", pod="a"}'
    values: 2592000x30
  promql_expr_test:
  - expr: *firing
    eval_time: 10m
    exp_samples: []
  - expr: *firing
    eval_time: 20m
    exp_samples:
    - {labels: '{alertname="SignetCertificateExpiring", certificate="serving"}', value: 1}
