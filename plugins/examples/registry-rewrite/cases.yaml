# Run with `shturval-operator plugin test`.
settings: {registry: mirror.example.com/cache}
cases:
  - name: every form of image name points at the mirror, once
    transformObjects:
      - apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          initContainers: [{image: "busybox:1.37"}]
          containers:
            - image: grafana/grafana
            - image: quay.io/prometheus/prometheus
            - image: mirror.example.com/cache/library/redis
    expect:
      objects:
        - apiVersion: v1
          kind: Pod
          metadata: {name: web}
          spec:
            initContainers: [{image: "mirror.example.com/cache/library/busybox:1.37"}]
            containers:
              - image: mirror.example.com/cache/grafana/grafana
              - image: mirror.example.com/cache/prometheus/prometheus
              - image: mirror.example.com/cache/library/redis
  - name: containers are found at any depth
    transformObjects:
      - apiVersion: batch/v1
        kind: CronJob
        metadata: {name: backup}
        spec: {jobTemplate: {spec: {template: {spec: {containers: [{image: "localhost:5000/backup"}]}}}}}
    expect:
      objects:
        - apiVersion: batch/v1
          kind: CronJob
          metadata: {name: backup}
          spec: {jobTemplate: {spec: {template: {spec: {containers: [{image: mirror.example.com/cache/backup}]}}}}}
  - name: an image outside a container is left alone
    transformObjects: &untouched
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: theme}, data: {image: logo.png}}
    expect: {objects: *untouched}
