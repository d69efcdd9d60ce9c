# Run with `./build.sh OUT && shturval-operator plugin test --plugin OUT/python-replicas.wasm`.
settings: {minimum: 2}
cases:
  - name: two of three replicas are enough
    object: {apiVersion: apps/v1, kind: Deployment, spec: {replicas: 3}, status: {readyReplicas: 2}}
    expect: {status: Healthy, message: "2 ready replicas, 2 needed"}
  - name: one is not
    object: {apiVersion: apps/v1, kind: Deployment, spec: {replicas: 3}, status: {readyReplicas: 1}}
    expect: {status: Degraded, message: "1 ready replicas, 2 needed"}
  - name: one is needed by default, and a new Deployment has none
    settings: {}
    object: {apiVersion: apps/v1, kind: Deployment}
    expect: {status: Degraded, message: "0 ready replicas, 1 needed"}
  - name: other kinds are left to the next plugin
    object: {apiVersion: apps/v1, kind: StatefulSet}
    expect: {status: None}
  - name: so is a Deployment that does not exist
    missing: {apiVersion: apps/v1, kind: Deployment}
    expect: {status: None}
  - name: bad settings are refused on loading
    settings: {minimum: two}
    object: {apiVersion: apps/v1, kind: Deployment}
    expect: {error: "`minimum` must be a whole number"}
  - name: the text of an exception reaches the author
    object: {apiVersion: apps/v1, kind: Deployment, status: {readyReplicas: many}}
    expect: {error: "ValueError: invalid literal for int()"}
