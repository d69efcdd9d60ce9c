apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: web
  namespace: argocd
  finalizers: [resources-finalizer.argocd.argoproj.io]
  annotations: {argocd.argoproj.io/sync-wave: "2"}
spec:
  project: default
  destination: {server: "https://kubernetes.default.svc", namespace: shop}
  sources:
    - repoURL: registry.example.com/charts
      chart: web
      targetRevision: 1.4.2
      helm:
        releaseName: storefront
        skipCrds: true
        valueFiles: [values.yaml, $site/argo/web.yaml]
        values: "ui: {color: red}"
        parameters:
          - {name: replicas, value: "3"}
          - {name: "env[0].value", value: "true", forceString: true}
          - {name: 'annotations.example\.com/app', value: $ARGOCD_APP_NAME}
    - {repoURL: "https://git.example.com/site", ref: site}
  ignoreDifferences:
    - {group: apps, kind: Deployment, jsonPointers: [/spec/replicas]}
    - {kind: Secret, name: tls, jqPathExpressions: ['.data["tls.crt"]']}
  syncPolicy:
    automated: {prune: true, selfHeal: true}
    syncOptions: [CreateNamespace=true, Replace=true]
---
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: cache, namespace: argocd}
spec:
  destination: {name: in-cluster, namespace: cache}
  source:
    repoURL: https://charts.example.com/
    chart: redis
    targetRevision: 7.0.0
    helm: {valueFiles: [large.yaml], valueObject: {replicas: 2}}
  ignoreDifferences: [{group: "*", kind: "*", managedFieldsManagers: [autoscaler]}]
---
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: plain, namespace: argocd}
spec:
  source: {repoURL: "https://git.example.com/site", path: manifests}
