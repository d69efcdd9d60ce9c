settings:
  checks:
    - {group: "*.test", kind: "*", script: "return {status = 'Suspended'}"}
    - group: example.test
      kind: Widget
      script: |
        local names = {}
        for _, part in ipairs(obj.status.parts) do
          if part.gone == nil then goto continue end
          table.insert(names, string.format("%s %d", part.name, math.floor(part.gone)))
          ::continue::
        end
        return {status = #names == 0 and "Healthy" or "Degraded", message = table.concat(names, ", ")}
cases:
  - name: goto, the libraries, and null as nil
    object: &widget {apiVersion: example.test/v1, kind: Widget, status: {parts: [{name: a, gone: 2.5}, {name: b, gone: null}]}}
    expect: {status: Degraded, message: a 2}
  - {name: a wildcard, object: {apiVersion: other.test/v1, kind: Widget}, expect: {status: Suspended}}
  - {name: no match, object: {apiVersion: v1, kind: Widget}, expect: {status: None}}
  - {name: being deleted, object: {<<: *widget, metadata: {deletionTimestamp: "2001-01-01T00:00:00Z"}}, expect: {status: Progressing}}
  - {name: a runtime error, object: {<<: *widget, status: null}, expect: {error: "checks[1] (example.test/Widget)"}}
  - name: os has the time and nothing else
    settings:
      checks:
        - kind: Pod
          script: |
            local os = require("os")
            return {status = "Healthy", message = os.date("!%Y-%m-%d", os.time()) .. " " .. tostring(os.execute)}
    given: {now: "2001-02-03T04:05:06Z"}
    object: &pod {apiVersion: v1, kind: Pod}
    expect: {message: 2001-02-03 nil}
  - {name: an invalid status, settings: {checks: [{kind: Pod, script: "return {status = 'Fine'}"}]}, object: *pod, expect: {status: Unknown}}
  - name: string.format takes any value, as in Argo CD
    settings:
      checks:
        - kind: Pod
          script: |
            local text = string.format("%s %v %v %v %d %s|%-3v|%5.1f|%.2s|%03d%%", nil, 3, 1.5, true, nil, false, "a", 2, "abc", 7)
            return {status = "Healthy", message = text:gsub(" ", "_") .. ("%v"):format(obj.kind)}
    object: *pod
    expect: {message: "nil_3_1.5_true_nil_false|a__|__2.0|ab|007%Pod"}
