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
  - name: an unknown function is refused at load, also where it would never be called
    settings: {checks: [{apiVersion: v1, kind: Job, current: "true || status.phase.lowercase() == 'up'"}]}
    object: *up
    expect: {error: "current: there is no function `lowercase`"}
  - {name: so is one of a library, settings: {service: {current: "sets.includes([1], [1])"}}, objects: [], expect: {error: "`includes`"}}
  - name: what Flux's optional values have
    settings:
      service:
        current: >-
          [1, 2].first().value() == 1 && [1, 2].last().orValue(0) == 2 && ![].first().hasValue()
          && optional.unwrap([optional.of(1), optional.none()]) == [1] && [optional.of(2)].unwrapOpt() == [2]
          && optional.of(1).optMap(n, n + 1).or(optional.none()).value() == 2 && math.greatest(1, 2) == 2
          && [2, 1].sortBy(n, n) == [1, 2] && sets.contains([1], []) && size('a') == 1 && type(1) == int
    objects: []
    expect: {status: Healthy}
  - name: the parts of a time are in UTC unless a zone is named
    settings:
      service:
        current: >-
          [timestamp('2001-01-01T01:00:00+03:00')].all(t, t.getHours() == 22 && t.getFullYear() == 2000
          && t.getHours('+01:00') == 23) && duration('2h').getHours() == 2
    objects: []
    expect: {status: Healthy}
  - name: the time is `now`
    settings: {service: {current: "now == timestamp('2001-02-03T04:05:06Z')"}}
    given: {now: "2001-02-03T04:05:06Z"}
    objects: []
    expect: {status: Healthy}
