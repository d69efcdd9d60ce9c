# Three services, each of which needs the one before. They use the repository `charts` of `make demo`.
apiVersion: ops.shturval.tech/v1beta2
kind: ShturvalServiceConfig
metadata:
  name: network
spec:
  reponame: charts
  chart: app
  version: 1.0.0
  namespace: network
  serviceclass: cni
  iscritical: true
  customvalues:
    replicas: 1
---
apiVersion: ops.shturval.tech/v1beta2
kind: ShturvalServiceConfig
metadata:
  name: ingress
spec:
  reponame: charts
  chart: app
  version: ^1.0
  namespace: ingress
  dependencyclass: [cni]
  customvalues:
    greeting: welcome
    replicas: 1
---
apiVersion: ops.shturval.tech/v1beta2
kind: ShturvalServiceConfig
metadata:
  name: dashboard
spec:
  reponame: charts
  chart: app
  namespace: dashboard
  dependency: [ingress]
