# Run with `shturval-operator plugin test`.
cases:
  - name: entries of one name are merged, and new ones are appended
    service: {customvalues: {env: [{name: LEVEL, value: info}, {name: PORT, value: "80"}]}}
    patches:
      - {name: debug, values: {env: [{name: LEVEL, value: debug}, {name: TRACE, value: "1"}]}}
    expect:
      values: {env: [{name: LEVEL, value: debug}, {name: PORT, value: "80"}, {name: TRACE, value: "1"}]}
      applied: [debug]
  - name: so are lists inside an entry
    service: {customvalues: {sidecars: [{name: proxy, image: envoy, ports: [{name: http, port: 80}]}]}}
    patches:
      - {name: tls, values: {sidecars: [{name: proxy, ports: [{name: https, port: 443}]}]}}
    expect:
      values: {sidecars: [{name: proxy, image: envoy, ports: [{name: http, port: 80}, {name: https, port: 443}]}]}
  - name: a list without names is replaced, and an empty one clears
    service: {customvalues: {args: [a, b], env: [{name: LEVEL, value: info}]}}
    patches:
      - {name: reset, values: {args: [c], env: []}}
    expect: {values: {args: [c], env: []}}
  - name: order, mode and deletions work as in the default merge
    service: {customvalues: {replicas: 1, debug: true}}
    patches:
      - {name: late, order: 2, mode: manual, values: {replicas: 3, -debug: ""}}
      - {name: early, order: 1, values: {replicas: 2}}
    expect: {mode: manual, values: {replicas: 3}, applied: [early, late]}
