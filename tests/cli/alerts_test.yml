rule_files: [../../docs/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'shunt_host_link_failures_total{instance="failing"}', values: 0+0x20 1+0x20}
      - {series: 'shunt_host_link_failures_total{instance="long ago"}', values: 3+0x40}
      - {series: 'shunt_host_failed_probes_total{instance="failing"}', values: 0+1x40}
      - {series: 'shunt_host_failed_probes_total{instance="once"}', values: 0+0x20 1+0x20}
      - {series: 'shunt_host_stalls_total{instance="failing"}', values: 0+1x40}
      - {series: 'shunt_host_closed_connections_total{reason="no-peer"}', values: 0+1x40}
      - {series: 'shunt_host_closed_connections_total{reason="short"}', values: 0+9x40}
      - {series: 'shunt_open_connections{reason="no-vouch"}', values: 1+0x40}
      - {series: 'shunt_open_connections{reason="none"}', values: 1+0x40}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="ShuntLinkFailed"}', value: 1}
          - {labels: '{alertname="ShuntLinksCannotBeMade"}', value: 1}
          - {labels: '{alertname="ShuntLinksStall"}', value: 1}
          - {labels: '{alertname="ShuntPeerMissing"}', value: 1}
          - {labels: '{alertname="ShuntHostMisconfigured"}', value: 1}
