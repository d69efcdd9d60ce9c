# Run with `shturval-operator plugin test`.
cases:
  - name: a frozen service is not upgraded
    service: {annotations: {example.com/freeze: the holidays}}
    before: {operation: upgrade}
    expect: {decision: refuse, reason: the holidays}
  - name: any other is
    before: {operation: upgrade}
    expect: {decision: proceed}
