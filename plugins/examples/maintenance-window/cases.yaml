# Run with `shturval-operator plugin test`.
settings: {from: "23:00", to: "02:00"}
cases:
  - name: an upgrade runs as the window opens
    given: {now: "2030-01-01T23:00:00Z"}
    before: {operation: upgrade}
    expect: {decision: proceed}
  - name: and after midnight
    given: {now: "2030-01-02T01:59:59Z"}
    before: {operation: upgrade}
    expect: {decision: proceed}
  - name: it waits once the window has closed
    given: {now: "2030-01-02T02:00:00Z"}
    before: {operation: upgrade}
    expect: {decision: wait, reason: "between 23:00 and 02:00 UTC"}
  - name: an install does not wait
    given: {now: "2030-01-02T12:00:00Z"}
    before: {operation: install}
    expect: {decision: proceed}
  - name: a time that does not exist is refused on loading
    settings: {from: "25:00", to: "02:00"}
    before: {operation: upgrade}
    expect: {error: is not a time of day}
