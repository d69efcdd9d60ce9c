# Run with `shturval-operator plugin test`.
grants:
  read: [{group: "", kind: Service}]
  write: [{group: "", kind: Service}]
cases:
  - name: an uninstall deletes the LoadBalancer Services alone
    given: &services
      objects:
        - apiVersion: v1
          kind: Service
          metadata: {name: public, namespace: default, labels: {tier: edge}}
          spec: {type: LoadBalancer}
        - {apiVersion: v1, kind: Service, metadata: {name: vpn, namespace: default}, spec: {type: LoadBalancer}}
        - {apiVersion: v1, kind: Service, metadata: {name: inner, namespace: default}, spec: {type: ClusterIP}}
    before: {operation: uninstall}
    expect:
      decision: proceed
      delete:
        - {apiVersion: v1, kind: Service, name: public}
        - {apiVersion: v1, kind: Service, name: vpn}
  - name: a label selector narrows that
    settings: {labelSelector: tier=edge}
    given: *services
    before: {operation: uninstall}
    expect:
      delete: [{apiVersion: v1, kind: Service, name: public}]
  - name: an upgrade deletes nothing
    given: *services
    before: {operation: upgrade}
    expect: {decision: proceed, delete: []}
