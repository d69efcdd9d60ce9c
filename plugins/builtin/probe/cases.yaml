# The cases load the bare component, which is no built-in, and so needs grants.
grants:
  http: ["web:80", "example.default.svc:443", "prometheus:9090", "db:5432"]
  secrets: [tls]
  read: [{kind: Pod}]
cases:
  - name: any 2xx is healthy by default
    settings: &plain {probes: [{name: a, http: {url: "http://web/"}}]}
    check: a
    given: {http: {"http://web/": {status: 204}}}
    expect: {status: Healthy}
  - name: a redirect is not
    settings: *plain
    check: a
    given: {http: {"http://web/": {status: 302}}}
    expect: {status: Degraded, message: "302, a redirect"}
  - {name: nor is silence, settings: *plain, check: a, expect: {status: Degraded, message: nothing answers}}
  - name: the service fills in its name and namespace
    settings: {probes: [{name: a, http: {url: "https://${name}.${namespace}.svc/ready"}}]}
    check: a
    expect: {url: "https://example.default.svc/ready"}
  - name: an expression and a message on the body
    settings: &json
      probes: [{name: a, http: {url: "http://web/"}, healthy: "response.json.db == 'up'", message: "'db is ' + response.json.db"}]
    check: a
    given: {http: {"http://web/": {status: 200, body: '{"db": "down"}'}}}
    expect: {status: Degraded, message: db is down}
  - name: a field that is not there leaves no telling
    settings: *json
    check: a
    given: {http: {"http://web/": {status: 200, body: "{}"}}}
    expect: {status: Unknown, message: needs the field db}
  - name: and so does a body that is not JSON
    settings: *json
    check: a
    given: {http: {"http://web/": {status: 200, body: "<html>"}}}
    expect: {status: Unknown, message: not JSON}
  - name: but an error page is a failure
    settings: *json
    check: a
    given: {http: {"http://web/": {status: 503, body: "<html>"}}}
    expect: {status: Degraded, message: "503"}
  - name: headers and duration
    settings:
      probes: [{name: a, http: {url: "http://web/"}, healthy: "response.headers['x-a'] == 'b' && response.duration < duration('1s')"}]
    check: a
    given: {http: {"http://web/": {status: 200, headers: {x-a: b}, durationMs: 1500}}}
    expect: {status: Degraded}

  - name: the query stays text in the URL, and a Prometheus that is down says nothing
    settings: &query {probes: [{name: a, prometheus: {url: "http://prometheus:9090/", query: 'up{a="b&c"}'}, healthy: value < 1}]}
    check: a
    expect: {status: Unknown, url: "http://prometheus:9090/api/v1/query?partial_response=false&query=up%7Ba%3D%22b%26c%22%7D"}
  - name: every series has to pass
    settings: *query
    check: a
    given:
      http:
        "http://prometheus:9090/api/v1/query":
          status: 200
          body: >-
            {"status": "success", "data": {"resultType": "vector", "result":
            [{"metric": {}, "value": [0, "0"]}, {"metric": {"pod": "b"}, "value": [0, "+Inf"]}]}}
    expect: {status: Degraded, message: 'inf for {pod="b"}'}
  - name: NaN is no series
    settings: *query
    check: a
    given: &nan
      http:
        "http://prometheus:9090/api/v1/query":
          {status: 200, body: '{"status": "success", "data": {"resultType": "scalar", "result": [0, "NaN"]}}'}
    expect: {status: Unknown, message: no series}
  - name: which whenEmpty decides
    settings: {probes: [{name: a, prometheus: {url: "http://prometheus:9090", query: up}, healthy: value < 1, whenEmpty: Healthy}]}
    check: a
    given: *nan
    expect: {status: Healthy}

  - name: a port that is open
    settings: &tcp {probes: [{name: a, tcp: {address: "db:5432"}}]}
    check: a
    given: {tcp: ["db:5432"]}
    expect: {status: Healthy}
  - {name: one that is not, settings: *tcp, check: a, expect: {status: Degraded}}
  - name: a certificate needs more than 14 days
    settings: {probes: [{name: a, certificate: {secret: tls}}]}
    check: a
    given: {now: "2030-01-01T00:00:00Z", certificates: {tls: {notAfter: "2030-01-15T00:00:00Z"}}}
    expect: {status: Degraded, message: valid until 2030-01-15}
  - name: a second more is enough
    settings: {probes: [{name: a, certificate: {address: "db:5432"}}]}
    check: a
    given: {now: "2030-01-01T00:00:00Z", certificates: {"db:5432": {notAfter: "2030-01-15T00:00:01Z"}}}
    expect: {status: Healthy}
  - name: and so is one that never expires
    settings: {probes: [{name: a, certificate: {secret: tls}}]}
    check: a
    given: {certificates: {tls: {notAfter: "9999-01-01T00:00:00Z"}}}
    expect: {status: Healthy, message: valid until 9999}
  - name: an object that is named has to exist
    settings: {probes: [{name: a, objects: {apiVersion: v1, kind: Pod, name: web}, healthy: "objects.all(p, true)"}]}
    check: a
    given: {objects: [{apiVersion: v1, kind: Pod, metadata: {name: other}}]}
    expect: {status: Degraded, message: no Pod matches}

  - name: a syntax error
    settings: {probes: [{name: a, http: {url: "http://web/"}, healthy: "response.status =="}]}
    check: a
    expect: {error: "probes[0] (a): healthy"}
  - name: an unknown function
    settings: {probes: [{name: a, http: {url: "http://web/"}, healthy: "response.body.containz('a')"}]}
    check: a
    expect: {error: containz}
  - name: a variable of another kind of probe
    settings: {probes: [{name: a, http: {url: "http://web/"}, healthy: value < 1}]}
    check: a
    expect: {error: there is no variable `value`}
  - name: two targets
    settings: {probes: [{name: a, http: {url: "http://web/"}, tcp: {address: "db:5432"}}]}
    check: a
    expect: {error: takes one of}
  - name: a duration in days
    settings: {probes: [{name: a, certificate: {secret: tls}, healthy: "notAfter - now > duration('14d')"}]}
    check: a
    expect: {error: the longest unit is h}
  - name: a pattern that is none
    settings: {probes: [{name: a, http: {url: "http://web/"}, healthy: "response.body.matches('(')"}]}
    check: a
    expect: {error: regular expression}
  - name: but a good one is taken
    settings: {probes: [{name: a, http: {url: "http://web/"}, healthy: "response.body.matches('^o+k$')"}]}
    check: a
    given: {http: {"http://web/": {status: 200, body: ok}}}
    expect: {status: Healthy}
  - name: a number in the place of a condition
    settings: {probes: [{name: a, http: {url: "http://web/"}, healthy: response.status}]}
    check: a
    expect: {error: cannot be of the type int}
  - name: an error names types, and quotes no value
    settings: {probes: [{name: a, http: {url: "http://web/"}, healthy: "response.json + 1 > 0"}]}
    check: a
    given: {http: {"http://web/": {status: 200, body: '{"dsn": "hunter2"}'}}}
    expect: {status: Unknown, message: does not take the types map and int}
  - name: a duration that is compared with a number
    settings: {probes: [{name: a, http: {url: "http://web/"}, healthy: response.duration < 0.5}]}
    check: a
    expect: {error: "duration('1s')"}
  - name: a double that is multiplied by an int
    settings: {probes: [{name: a, prometheus: {url: "http://prometheus:9090", query: up}, healthy: value * 100 < 1}]}
    check: a
    expect: {error: write 100.0}
  - name: a number that is added to a message
    settings: {probes: [{name: a, http: {url: "http://web/"}, message: "'status ' + response.status"}]}
    check: a
    expect: {error: needs string()}
  - name: a status in quotes would never be equal
    settings: {probes: [{name: a, http: {url: "http://web/"}, healthy: "response.status != '503'"}]}
    check: a
    expect: {error: leave the quotes out}
  - name: a key in the wrong place
    settings: {probes: [{name: a, http: {url: "http://web/"}, for: 2m}]}
    check: a
    expect: {error: belongs in `spec`}
  - name: the service is filled into expressions too, which may use every operator without a function
    settings:
      probes:
        - name: a
          http: {url: "http://web/"}
          healthy: >-
            '${namespace}' in response.json.all && response.json.all[1] + 1 >= 2.0 && !false && -1 < 0 && {'a': 1}['a'] % 2 == 1
            && 'a' + 'b' < 'b' && [1] + [2] == [1, 2] && response.duration <= response.duration && now - now < response.duration
    check: a
    given: {http: {"http://web/": {status: 200, body: '{"all": ["default", 1]}', durationMs: 1}}}
    expect: {status: Healthy}
