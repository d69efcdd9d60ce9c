settings: {primary: "http://primary/position", replica: "http://replica/position", secret: login, longestLag: 10}
grants: {http: ["primary:80", "replica:80"], secrets: [login]}
cases:
  - name: a replica that keeps up
    check: lag
    given: {http: {"http://primary/position": {status: 200, body: "110"}, "http://replica/position": {status: 200, body: "100"}}}
    expect: {status: Healthy}
  - name: one that does not
    check: lag
    given: {http: {"http://primary/position": {status: 200, body: "111"}, "http://replica/position": {status: 200, body: "100"}}}
    expect: {status: Degraded, message: 11 behind}
  - name: a primary that is down
    check: lag
    given: {http: {"http://replica/position": {status: 200, body: "100"}}}
    expect: {status: Degraded, message: nothing answers}
  - name: a Secret that is not granted
    check: lag
    settings: {primary: "http://primary/", replica: "http://replica/", secret: other, longestLag: 10}
    expect: {status: Unknown, message: grants.secrets lacks other}
  - name: an address that is not granted, in a call of the plugin's own
    check: lag
    settings: {primary: "http://other/", replica: "http://replica/position", longestLag: 10}
    given: {http: {"http://replica/position": {status: 200, body: "100"}}}
    expect: {status: Unknown, message: "grants.http lacks other:80"}
