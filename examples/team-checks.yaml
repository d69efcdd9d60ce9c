# Lets the group team-shop keep health checks for the service shop, and probe only the namespace shop.
# For another team, replace every "shop". docs/security.md says what such a team can still reach.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: team-shop-checks
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [ops.shturval.tech]
        apiVersions: ["*"]
        resources: [shturvalplugins]
        operations: [CREATE, UPDATE, DELETE]
  matchConditions:
    - name: the-team
      expression: "'team-shop' in request.userInfo.groups"
  variables:
    # The old object counts too, or the team could take over or delete the plugins of others.
    - name: plugins
      expression: "[dyn(object), dyn(oldObject)].filter(p, p != null)"
    - name: specs
      expression: "object == null ? [] : [dyn(object.spec)]"
    - name: probes
      expression: >-
        variables.specs.exists(s, s.source.?builtin.orValue('') == 'probe')
        ? dyn(object.spec).?settings.?probes.orValue([]) : []
    - name: grants
      expression: "variables.specs.filter(s, has(s.grants)).map(s, s.grants)"
    # A Service of the namespace, or a Pod behind one, with an optional port.
    - name: host
      expression: >-
        r'(([a-z0-9-]|\$\{name\})+\.){1,2}(shop|\$\{namespace\})\.svc(\.cluster\.local)?(:[0-9]+)?'
    # As group/kind. Each has namespaces, so a plugin sees only those of its service.
    - name: kinds
      expression: >-
        ['/Pod', '/Service', '/ConfigMap', '/PersistentVolumeClaim', 'discovery.k8s.io/EndpointSlice',
         'apps/Deployment', 'apps/StatefulSet', 'apps/DaemonSet', 'apps/ReplicaSet', 'batch/Job', 'batch/CronJob']
    - name: secrets
      expression: >-
        variables.grants.map(g, g.?secrets.orValue([])) + variables.probes.map(p,
          ['http', 'prometheus'].filter(k, k in p && has(p[k].secret)).map(k, p[k].secret))
    - name: secretsOfShop
      expression: authorizer.group('').resource('secrets').namespace('shop')
    - name: readsAllSecrets
      expression: variables.secretsOfShop.check('get').allowed()
  validations:
    - message: the plugin's name must start with team-shop-
      expression: variables.plugins.all(p, p.metadata.name.startsWith('team-shop-'))
    - message: "spec.selector must have services: [shop]"
      expression: variables.plugins.all(p, p.spec.selector.?services.orValue([]) == ['shop'])
    - message: spec.interfaces must be [health]
      expression: variables.plugins.all(p, p.spec.?interfaces.orValue([]) == ['health'])
    - message: spec.source must be probe, cel, lua or a ConfigMap in the namespace shop
      expression: >-
        variables.specs.all(s, !has(s.source.secretRef)
          && (s.source.?builtin.orValue('') in ['probe', 'cel', 'lua']
            || s.source.?configMap.?namespace.orValue('') == 'shop'))
    - message: spec.limits and spec.grants.write are for the platform team to set
      expression: variables.specs.all(s, !has(s.limits)) && variables.grants.all(g, !has(g.write))
    - message: every address must be a Service of the namespace, such as web.shop.svc
      expression: >-
        variables.grants.all(g, g.?http.orValue([]).all(a, a.matches('^' + variables.host + '$')))
        && variables.probes.all(p,
          ['http', 'prometheus'].all(k, !(k in p)
            || p[k].?url.orValue('').matches('^https?://' + variables.host + '($|[/?])'))
          && ['tcp', 'certificate'].all(k, !(k in p) || !has(p[k].address) && has(p[k].secret)
            || p[k].?address.orValue('').matches('^' + variables.host + '$')))
    # A request's Secret can be sent to a Pod of the team's. Kubernetes allows two questions about single ones.
    - message: a check may use only the Secret team-shop-checks, and those that you may read
      expression: >-
        variables.secrets.all(names, names.all(name, name == 'team-shop-checks' || variables.readsAllSecrets
          || variables.secretsOfShop.name(name).check('get').allowed()))
    - message: only Pods, Services, workloads and the other kinds that the policy team-shop-checks lists may be read
      expression: >-
        variables.grants.all(g, g.?read.orValue([]).all(r, r.?group.orValue('') + '/' + r.kind in variables.kinds))
        && variables.probes.all(p, !('objects' in p)
          || has(p.objects.apiVersion) && has(p.objects.kind)
            && (p.objects.apiVersion.contains('/') ? p.objects.apiVersion.split('/')[0] : '') + '/' + p.objects.kind
              in variables.kinds)
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: team-shop-checks
spec:
  policyName: team-shop-checks
  validationActions: [Deny]
---
# A ShturvalPlugin has no namespace, and RBAC cannot limit which ones are created. The policy above does.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: team-shop-checks
rules:
  - apiGroups: [ops.shturval.tech]
    resources: [shturvalplugins]
    verbs: [create, update, delete]
  # Others' plugins may have passwords, and the error of a patch quotes the whole object. So `kubectl apply` works only
  # for the names here, to which you can add.
  - apiGroups: [ops.shturval.tech]
    resources: [shturvalplugins]
    resourceNames: [team-shop-checks, team-shop-probes, team-shop-rules]
    verbs: [get, list, watch, patch]
  - apiGroups: [ops.shturval.tech]
    resources: [shturvalserviceconfigs]
    resourceNames: [shop]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: team-shop-checks
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: team-shop-checks}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: team-shop}]
---
# The ConfigMap team-shop-checks holds the components of compiled checks.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: team-shop-checks
  namespace: shop
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [team-shop-checks]
    verbs: [get, update, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: team-shop-checks
  namespace: shop
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: team-shop-checks}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: team-shop}]
