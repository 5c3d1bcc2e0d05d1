# Rules for Prometheus, on what `shunt stat --prometheus --output FILE` writes.
groups:
  - name: shunt
    rules:
      - alert: ShuntLinkFailed
        expr: increase(shunt_host_link_failures_total[10m]) > 0
        annotations:
          summary: An RDMA link has failed, and its connections went on over TCP.
      - alert: ShuntLinksCannotBeMade
        expr: increase(shunt_host_failed_probes_total[10m]) > 0
        for: 15m
        annotations:
          summary: RDMA links cannot be made. Test a pair of hosts with shunt doctor.
      - alert: ShuntLinksStall
        expr: increase(shunt_host_stalls_total[10m]) > 2
        annotations:
          summary: RDMA writes go unacknowledged. Look for loss or pauses in the fabric.
      - alert: ShuntPeerMissing
        expr: increase(shunt_host_closed_connections_total{reason="no-peer"}[30m]) > 10
        annotations:
          summary: Busy connections lead to a process without Shunt. shunt report names its host.
      - alert: ShuntHostMisconfigured
        expr: shunt_open_connections{reason=~"no-secret|bad-secret|no-vouch|auth|no-device|memlock"} > 0
        for: 10m
        annotations:
          summary: Connections stay on TCP for a reason that shunt doctor can explain.
