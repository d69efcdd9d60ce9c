# Run with `shturval-operator plugin test`.
settings: {url: "http://web.default.svc:8080/healthz"}
grants: {http: ["web.default.svc:8080"]}
cases:
  - name: success leaves the verdict to the objects
    given: {http: {"http://web.default.svc:8080/healthz": {status: 204}}}
    objects: []
    expect: {status: None, recheckSeconds: 30}
  - name: an error degrades the service
    settings: {url: "http://web.default.svc:8080/healthz", periodSeconds: 5}
    given: {http: {"http://web.default.svc:8080/healthz": {status: 503}}}
    objects: []
    expect: {status: Degraded, message: HTTP 503, recheckSeconds: 5}
  - name: so does no answer
    objects: []
    expect: {status: Degraded, message: the probe failed}
  - name: an address outside the grant is the plugin's fault, not the service's
    settings: {url: "http://other.default.svc:8080/healthz"}
    objects: []
    expect: {error: "other.default.svc:8080"}
