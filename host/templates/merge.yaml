# Run with `shturval-operator plugin test`.
settings: {locked: [image]}
cases:
  - name: a patch changes everything but the locked key
    service: {customvalues: {image: web, replicas: 1}}
    patches:
      - {name: tuning, values: {image: other, replicas: 3}}
    expect: {mode: auto, values: {image: web, replicas: 3}, applied: [tuning]}
