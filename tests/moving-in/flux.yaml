apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmRepository
metadata: {name: charts, namespace: flux-system}
spec:
  url: https://charts.example.com
  interval: 1h
  secretRef: {name: charts-login}
  passCredentials: true
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: OCIRepository
metadata: {name: database, namespace: shop}
spec:
  url: oci://registry.example.com/charts/postgres
  ref: {tag: 2.1.0_build.7}
  verify: {provider: cosign, secretRef: {name: keys}}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: database, namespace: shop}
spec:
  chartRef: {kind: OCIRepository, name: database}
  suspend: true
  serviceAccountName: deployer
  values: {auth: {user: shop, password: hunter2}}
  healthCheckExprs:
    - {apiVersion: example.com/v1, kind: Cluster, current: "status.phase == 'Ready'"}
---
apiVersion: helm.toolkit.fluxcd.io/v2beta1
kind: HelmRelease
metadata:
  name: web
  namespace: shop
  labels: {team: payments, kustomize.toolkit.fluxcd.io/name: apps}
spec:
  interval: 10m
  timeout: 8m
  releaseName: storefront
  chart:
    spec: {chart: web, version: 1.4.2, sourceRef: {kind: HelmRepository, name: charts, namespace: flux-system}}
  dependsOn: [{name: database, readyExpr: "true"}]
  values: {replicas: 2}
  valuesFrom:
    - {kind: ConfigMap, name: site, optional: true}
    - {kind: Secret, name: db, valuesKey: password, targetPath: db.password}
  postRenderers:
    - kustomize:
        patchesStrategicMerge:
          - {apiVersion: apps/v1, kind: Deployment, metadata: {name: storefront}, spec: {minReadySeconds: 5}}
        patchesJson6902:
          - {target: {kind: Service}, patch: [{op: remove, path: /spec/type}]}
        images: [{name: nginx, newName: mirror.example.com/nginx}]
  commonMetadata: {labels: {cost-center: "7"}}
  driftDetection:
    mode: enabled
    ignore: [{paths: [/spec/replicas], target: {kind: Deployment}}]
  test: {enable: true}
  install: {remediation: {retries: 3}}
  upgrade: {cleanupOnFail: true, remediation: {remediateLastFailure: true, strategy: uninstall}}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: web, namespace: flux-system}
spec:
  targetNamespace: blog
  chart:
    spec: {chart: web, version: 1.x, valuesFiles: [small.yaml], sourceRef: {kind: HelmRepository, name: charts}}
  values: {host: "blog.${DOMAIN}"}
  postRenderers: [{kustomize: {patches: [{patch: "[]"}]}}]
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: from-git, namespace: shop}
spec:
  chart:
    spec: {chart: ./charts/tool, sourceRef: {kind: GitRepository, name: tools}}
