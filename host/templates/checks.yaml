# Run with `shturval-operator plugin test`.
settings: {longest: 10}
grants: {http: ["${name}.${namespace}.svc:80"]}
cases:
  - name: a short queue is fine
    check: queue
    given: {http: {"http://example.default.svc/queue": {status: 200, body: '{"length": 3}'}}}
    expect: {status: Healthy}
  - name: a long one is not
    check: queue
    given: {http: {"http://example.default.svc/queue": {status: 200, body: '{"length": 11}'}}}
    expect: {status: Degraded, message: "queue: 11"}
  - name: nor is a server that does not answer
    check: queue
    expect: {status: Degraded}
