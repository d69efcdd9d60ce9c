# Run with `shturval-operator plugin test`.
grants: {read: [{group: "", kind: Pod}]}
cases:
  - name: two ready Pods of three are a quorum
    object: &set
      apiVersion: apps/v1
      kind: StatefulSet
      metadata: {name: db}
      spec: {replicas: 3, selector: {matchLabels: {app: db}}}
    given: &two
      objects:
        - &first
          apiVersion: v1
          kind: Pod
          metadata: {name: db-0, labels: {app: db}, ownerReferences: [{name: db}]}
          status: &ready {conditions: [{type: Ready, status: "True"}]}
        - apiVersion: v1
          kind: Pod
          metadata: {name: db-1, labels: {app: db}, ownerReferences: [{name: db}]}
          status: *ready
    expect: {status: Healthy, message: 2 of 3 Pods are ready}
  - name: unless the settings ask for more
    settings: {minimum: 3}
    object: *set
    given: *two
    expect: {status: Degraded, message: a quorum is 3}
  - name: a Pod that is not ready, is being deleted or has another owner does not count
    object: *set
    given:
      objects:
        - *first
        - apiVersion: v1
          kind: Pod
          metadata: {name: db-1, labels: {app: db}, ownerReferences: [{name: db}]}
          status: {conditions: [{type: Ready, status: "False"}]}
        - apiVersion: v1
          kind: Pod
          metadata:
            {name: db-2, labels: {app: db}, ownerReferences: [{name: db}], deletionTimestamp: "2030-01-01T00:00:00Z"}
          status: *ready
        - apiVersion: v1
          kind: Pod
          metadata: {name: backup, labels: {app: db}, ownerReferences: [{name: backup}]}
          status: *ready
    expect: {status: Degraded, message: 1 of 3 Pods are ready}
  - name: a StatefulSet scaled to zero is left to the next plugin
    object: {apiVersion: apps/v1, kind: StatefulSet, spec: {replicas: 0}}
    expect: {status: None}
