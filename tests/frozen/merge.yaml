cases:
  - name: merge
    service: {customvalues: {list: [{name: a}]}}
    patches: [{name: p, mode: manual, values: {list: [{name: b}]}}]
    expect: {mode: manual, modeSetBy: p, applied: [p], values: {list: [{name: a}, {name: b}]}}
