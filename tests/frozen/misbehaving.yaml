# Between them, the cases call every function of health and hooks, and every capability.
grants: {read: [{kind: ConfigMap}], write: [{kind: ConfigMap}], http: ["web:80"]}
cases:
  - {name: check-object, object: {apiVersion: v1, kind: Pod}, expect: {status: None}}
  - {name: check-missing, missing: {apiVersion: v1, kind: Pod}, expect: {status: None}}
  - {name: log, settings: {health: {logLines: 1}}, objects: [], expect: {status: Healthy}}
  - {name: last-words, settings: {health: {panic: oops}}, objects: [], expect: {error: oops}}
  - name: clock
    settings: {health: {healthyFromMs: 5000}}
    given: {now: "1970-01-01T00:00:01Z"}
    objects: []
    expect: {status: Progressing, recheckSeconds: 4}
  - {name: chart, settings: {health: {chartFile: a}}, given: {chart: {a: text}}, objects: [], expect: {message: text}}
  - name: cluster
    settings: {health: {get: {kind: ConfigMap, name: a}}}
    given: {objects: [{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {b: found}}]}
    objects: [{apiVersion: v1, kind: Service}]
    expect: {message: found}
  - name: http
    settings: {health: {http: "http://web/"}}
    given: {http: {"http://web/": {status: 200, body: pong}}}
    objects: []
    expect: {message: pong}
  - {name: before, settings: {refuse: never}, before: {operation: upgrade}, expect: {decision: refuse, reason: never}}
  - {name: transform-values, settings: {values: '{"a": 1}'}, transformValues: {}, expect: {values: {a: 1}}}
  - name: transform-objects
    settings: {objects: '{"apiVersion": "v1", "kind": "Pod"}'}
    transformObjects: []
    expect: {objects: [{apiVersion: v1, kind: Pod}]}
  - name: after
    settings: {after: {delete: [a]}}
    after: {operation: install}
    expect: {delete: [{apiVersion: v1, kind: ConfigMap, name: a}]}
