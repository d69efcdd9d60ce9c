apiVersion: ops.shturval.tech/v1alpha1
kind: ShturvalPlugin
metadata:
  name: network-mtu
spec:
  source: {builtin: cel}
  selector: {services: [network]}
  settings:
    checks:
      - apiVersion: v1
        kind: ConfigMap
        failed: data.values.contains('"mtu":90,')
        current: "true"
        message: "'no packet fits an MTU of 90'"
