apiVersion: ops.shturval.tech/v1beta2
kind: ShturvalServicePatch
metadata:
  name: network-jumbo-frames
spec:
  shturvalServiceConfigName: network
  customvalues:
    # Two zeros are missing. The Pods start all the same.
    mtu: 90
