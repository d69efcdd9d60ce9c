settings:
  checks:
    - apiVersion: example.test/v1
      kind: Widget
      suspended: spec.paused
      inProgress: status.phase == 'Starting'
      failed: status.phase == 'Failed'
      current: status.phase.lowerAscii() == 'up' && status.?count.orValue(1) > 0
      message: "'phase ' + status.phase"
    - {apiVersion: example.test/v1, current: "true"}
  service:
    current: objects.filter(o, o.health.status == 'Healthy').size() >= 2
cases:
  - {name: current, object: &up {apiVersion: example.test/v2, kind: Widget, status: {phase: Up}}, expect: {status: Healthy, message: phase Up}}
  - {name: in progress, object: {<<: *up, status: {phase: Starting}}, expect: {status: Progressing}}
  - {name: failed, object: &failed {<<: *up, status: {phase: Failed}}, expect: {status: Degraded}}
  - {name: suspended comes first, object: {<<: *failed, spec: {paused: true}}, expect: {status: Suspended}}
  - {name: none is true, object: {<<: *up, status: {phase: Up, count: 0}}, expect: {status: Progressing}}
  - {name: no status yet, object: {<<: *up, status: null}, expect: {status: Progressing, message: not there yet}}
  - name: an old generation
    object: {<<: *up, metadata: {generation: 2}, status: {phase: Up, observedGeneration: 1}}
    expect: {status: Progressing}
  - {name: the whole group, object: {apiVersion: example.test/v1, kind: Other}, expect: {status: Healthy}}
  - {name: another group, object: {apiVersion: v1, kind: Widget}, expect: {status: None}}
  - {name: two of three, objects: [*up, *up, *failed], expect: {status: Healthy}}
  - {name: one of three, objects: [*up, *failed, *failed], expect: {status: Progressing}}
  - {name: no boolean, settings: {service: {current: "1"}}, objects: [], expect: {error: must be true or false}}
  - {name: a macro that is not supported, settings: {service: {current: "objects.all(i, o, true)"}}, objects: [], expect: {error: not supported}}
