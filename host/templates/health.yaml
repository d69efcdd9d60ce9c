# Run with `shturval-operator plugin test`.
settings: {minimum: 2}
cases:
  - name: two of three replicas are enough
    object: {apiVersion: apps/v1, kind: Deployment, spec: {replicas: 3}, status: {readyReplicas: 2}}
    expect: {status: Healthy}
  - name: one is not
    object: {apiVersion: apps/v1, kind: Deployment, spec: {replicas: 3}, status: {readyReplicas: 1}}
    expect: {status: Degraded, message: "needed: 2"}
  - name: other kinds are left to the next plugin
    object: {apiVersion: v1, kind: Service}
    expect: {status: None}
