settings: {url: "http://pager.test/page"}
grants: {http: ["pager.test:80"]}
cases:
  - name: a warning is told
    service: {name: web}
    event: {reason: RolloutRejected, warning: true, message: it is back}
    expect: {sent: true, path: "", headers: {content-type: text/plain; charset=utf-8}, body: "web: it is back"}
  - name: its end is not
    event: {reason: RolloutRejected, warning: true, phase: ended}
    expect: {sent: false}
  - name: the receiver needs a grant
    settings: {url: "http://elsewhere.test/page"}
    event: {warning: true}
    expect: {error: grants.http}
