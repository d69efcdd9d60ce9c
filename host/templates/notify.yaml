# Run with `shturval-operator plugin test`.
settings: {url: "http://pager.monitoring.svc/page"}
grants: {http: ["pager.monitoring.svc:80"]}
cases:
  - name: a warning is told
    service: {name: web}
    event: {reason: RolloutRejected, warning: true, message: it is back at revision 1}
    expect: {sent: true, body: "web: it is back at revision 1"}
  - name: but only once
    event: {reason: RolloutRejected, warning: true, phase: ongoing}
    expect: {sent: false}
