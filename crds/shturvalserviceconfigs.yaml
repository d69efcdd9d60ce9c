---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: shturvalserviceconfigs.ops.shturval.tech
spec:
  group: ops.shturval.tech
  names:
    categories:
    - shturval
    kind: ShturvalServiceConfig
    plural: shturvalserviceconfigs
    shortNames:
    - ssc
    singular: shturvalserviceconfig
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.appliedMode
      name: Mode
      priority: 0
      type: string
    - jsonPath: .spec.chart
      name: Chart
      priority: 0
      type: string
    - jsonPath: .status.currentVersion
      name: Version
      priority: 0
      type: string
    - jsonPath: .spec.namespace
      name: Namespace
      priority: 0
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      priority: 0
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      priority: 0
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      priority: 0
      type: date
    - jsonPath: .status.revision
      name: Revision
      priority: 1
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: One Helm release, by default named after this object.
        properties:
          metadata:
            properties:
              name:
                maxLength: 53
                type: string
            type: object
          spec:
            description: One Helm release, by default named after this object.
            properties:
              chart:
                description: The chart's name in the repository.
                maxLength: 250
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
              customvalues:
                description: Helm values.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              dependency:
                description: Services that must all be ready before this one is installed or upgraded.
                items:
                  type: string
                type: array
              dependencyclass:
                description: Classes that each need one ready service other than this one.
                items:
                  type: string
                type: array
              extraargs:
                additionalProperties:
                  type: string
                description: Extra Helm arguments, from an allow-list.
                type: object
              iscritical:
                description: The release may not be uninstalled.
                type: boolean
              mode:
                default: auto
                description: "What the operator does about a release: auto, manual or absent."
                enum:
                - auto
                - manual
                - absent
                type: string
              namespace:
                description: The release's namespace. It is created if it is missing, and never deleted.
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
              reponame:
                description: The name of a ShturvalRepoConfig.
                maxLength: 253
                minLength: 1
                type: string
              serviceclass:
                description: The class that this service provides. Mirrored to the label shturval.tech/class.
                type: string
              valuesFrom:
                description: Helm values from Secrets and ConfigMaps, in order. What a Secret holds is shown nowhere.
                items:
                  description: A key of a Secret or a ConfigMap that holds Helm values.
                  properties:
                    kind:
                      description: Secret or ConfigMap.
                      enum:
                      - Secret
                      - ConfigMap
                      type: string
                    literal:
                      description: "Accepted as in Flux, and of no effect: the text for a targetPath is always taken as it is."
                      type: boolean
                    name:
                      description: The name of the object.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                      type: string
                    namespace:
                      description: The namespace of the object. The service's, if unset.
                      maxLength: 63
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?)?$
                      type: string
                    optional:
                      description: Whether the entry is left out if the object or the key does not exist.
                      type: boolean
                    targetPath:
                      description: "Where the key's text goes, as one string over all other values: auth.password or env[0].value. If unset, the key holds a YAML document, which goes under the inline values."
                      maxLength: 250
                      type: string
                    valuesKey:
                      description: The key to read. values.yaml, if unset.
                      maxLength: 253
                      pattern: ^[-._a-zA-Z0-9]*$
                      type: string
                  required:
                  - kind
                  - name
                  type: object
                maxItems: 64
                type: array
              version:
                description: Exact or a range, by Helm's rules. Empty is the newest stable version.
                maxLength: 512
                type: string
            required:
            - chart
            - namespace
            - reponame
            type: object
          status:
            description: What the operator reports about a service.
            properties:
              appliedCustomValues:
                description: The values after patches. Empty if they are over 512 KiB, which the Patch condition then says.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              appliedMode:
                description: "What the operator does about a release: auto, manual or absent."
                enum:
                - auto
                - manual
                - absent
                type: string
              appliedPatches:
                description: The patches that were used, in order.
                items:
                  type: string
                type: array
              availableVersion:
                description: The newest stable version of the chart in its repository, if that is newer than the current one.
                type: string
              checks:
                description: The named checks, and the plugins that are observed or have a delay. At most 1000, the worst if there are more.
                items:
                  description: The result of one check of a service.
                  properties:
                    enforced:
                      description: False if the plugin's enforcement is Observe.
                      type: boolean
                    message:
                      description: What was found when a verdict last changed.
                      type: string
                    name:
                      description: The name of the check.
                      type: string
                    plugin:
                      description: The plugin that runs it.
                      type: string
                    status:
                      description: "The verdict: Healthy, Suspended, Progressing, Missing, Degraded or Unknown."
                      type: string
                    toleratedSince:
                      description: When a bad verdict began that does not count yet, because it has not lasted as long as the plugin's `for`.
                      format: date-time
                      type: string
                  required:
                  - enforced
                  - name
                  - plugin
                  - status
                  type: object
                type: array
              conditions:
                description: Ready, Progressing and Degraded sum up Patch, Install, Sync, Healthy, UpdateNamespace and Uninstall.
                items:
                  description: One aspect of an object's state.
                  properties:
                    lastTransitionTime:
                      description: When `status` last changed.
                      type: string
                    message:
                      description: Why, for people.
                      type: string
                    observedGeneration:
                      description: The generation of the spec that it is about.
                      format: int64
                      type: integer
                    reason:
                      description: Why, in one word that programs can match.
                      type: string
                    status:
                      description: "`True` or `False`."
                      type: string
                    type:
                      description: Which aspect it is, such as Ready.
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              currentChart:
                description: The chart that the current version belongs to.
                type: string
              currentMode:
                description: "What the operator does about a release: auto, manual or absent."
                enum:
                - auto
                - manual
                - absent
                type: string
              currentVersion:
                description: The chart version of the release. If the release is removed by hand, this is the version that comes back.
                type: string
              keptObjects:
                description: The objects that have left the release and were spared, until they go or come back. At most 200.
                items:
                  description: An object that has left the release, but not the cluster.
                  properties:
                    apiVersion:
                      description: The API version of the object.
                      type: string
                    kind:
                      description: The kind of the object.
                      type: string
                    name:
                      description: The name of the object.
                      type: string
                    namespace:
                      description: The namespace of the object. Left out if it is cluster-scoped.
                      type: string
                    reason:
                      description: Why it was not deleted.
                      type: string
                    uid:
                      description: Tells it from a later object of the same name.
                      type: string
                  type: object
                type: array
              mergedInputs:
                description: A hash of the spec, patches and plugins that the applied fields come from.
                type: string
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              observedRequests:
                description: A hash of the annotations retry, force, rollback-to, suspend and approve as this status has seen them.
                type: string
              ready:
                description: The same as the Ready condition.
                type: boolean
              rejectedInputs:
                description: Hashes of the inputs that a rollout has rejected. They stay rejected even if the release's Secrets are lost.
                type: string
              revision:
                description: The Helm revision of the release.
                format: int64
                type: integer
              rollout:
                description: The verification of the last upgrade, or the rejection of the current inputs.
                properties:
                  message:
                    description: What is awaited, or why the revision is rejected.
                    type: string
                  phase:
                    description: Verifying, Verified or Rejected.
                    type: string
                  revision:
                    description: The Helm revision that the phase is about.
                    format: int64
                    type: integer
                required:
                - phase
                - revision
                type: object
              settledInputs:
                description: A hash of the spec, patches and plugins that the release last matched.
                type: string
              unhealthyObjects:
                description: The worst of the objects that are not healthy, at most 20.
                items:
                  description: An object of the release that is not healthy.
                  properties:
                    apiVersion:
                      description: The API version of the object.
                      type: string
                    kind:
                      description: The kind of the object.
                      type: string
                    message:
                      description: What is wrong, or what is awaited.
                      type: string
                    name:
                      description: The name of the object.
                      type: string
                    namespace:
                      description: The namespace of the object. Left out if it is cluster-scoped.
                      type: string
                    plugin:
                      description: The plugin that gave the verdict.
                      type: string
                    status:
                      description: "The verdict: Suspended, Progressing, Missing, Degraded or Unknown."
                      type: string
                  type: object
                type: array
            type: object
        required:
        - spec
        title: ShturvalServiceConfig
        type: object
    served: true
    storage: false
    subresources:
      status: {}
  - additionalPrinterColumns:
    - jsonPath: .status.appliedMode
      name: Mode
      priority: 0
      type: string
    - jsonPath: .spec.chart
      name: Chart
      priority: 0
      type: string
    - jsonPath: .status.currentVersion
      name: Version
      priority: 0
      type: string
    - jsonPath: .spec.namespace
      name: Namespace
      priority: 0
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      priority: 0
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      priority: 0
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      priority: 0
      type: date
    - jsonPath: .status.revision
      name: Revision
      priority: 1
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1beta2
    schema:
      openAPIV3Schema:
        description: One Helm release, by default named after this object.
        properties:
          metadata:
            properties:
              name:
                maxLength: 53
                type: string
            type: object
          spec:
            description: One Helm release, by default named after this object.
            properties:
              chart:
                description: The chart's name in the repository.
                maxLength: 250
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
              customvalues:
                description: Helm values.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              dependency:
                description: Services that must all be ready before this one is installed or upgraded.
                items:
                  type: string
                type: array
              dependencyclass:
                description: Classes that each need one ready service other than this one.
                items:
                  type: string
                type: array
              extraargs:
                additionalProperties:
                  type: string
                description: Extra Helm arguments, from an allow-list.
                type: object
              iscritical:
                description: The release may not be uninstalled.
                type: boolean
              mode:
                default: auto
                description: "What the operator does about a release: auto, manual or absent."
                enum:
                - auto
                - manual
                - absent
                type: string
              namespace:
                description: The release's namespace. It is created if it is missing, and never deleted.
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
              reponame:
                description: The name of a ShturvalRepoConfig.
                maxLength: 253
                minLength: 1
                type: string
              serviceclass:
                description: The class that this service provides. Mirrored to the label shturval.tech/class.
                type: string
              valuesFrom:
                description: Helm values from Secrets and ConfigMaps, in order. What a Secret holds is shown nowhere.
                items:
                  description: A key of a Secret or a ConfigMap that holds Helm values.
                  properties:
                    kind:
                      description: Secret or ConfigMap.
                      enum:
                      - Secret
                      - ConfigMap
                      type: string
                    literal:
                      description: "Accepted as in Flux, and of no effect: the text for a targetPath is always taken as it is."
                      type: boolean
                    name:
                      description: The name of the object.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                      type: string
                    namespace:
                      description: The namespace of the object. The service's, if unset.
                      maxLength: 63
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?)?$
                      type: string
                    optional:
                      description: Whether the entry is left out if the object or the key does not exist.
                      type: boolean
                    targetPath:
                      description: "Where the key's text goes, as one string over all other values: auth.password or env[0].value. If unset, the key holds a YAML document, which goes under the inline values."
                      maxLength: 250
                      type: string
                    valuesKey:
                      description: The key to read. values.yaml, if unset.
                      maxLength: 253
                      pattern: ^[-._a-zA-Z0-9]*$
                      type: string
                  required:
                  - kind
                  - name
                  type: object
                maxItems: 64
                type: array
              version:
                description: Exact or a range, by Helm's rules. Empty is the newest stable version.
                maxLength: 512
                type: string
            required:
            - chart
            - namespace
            - reponame
            type: object
          status:
            description: What the operator reports about a service.
            properties:
              appliedCustomValues:
                description: The values after patches. Empty if they are over 512 KiB, which the Patch condition then says.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              appliedMode:
                description: "What the operator does about a release: auto, manual or absent."
                enum:
                - auto
                - manual
                - absent
                type: string
              appliedPatches:
                description: The patches that were used, in order.
                items:
                  type: string
                type: array
              availableVersion:
                description: The newest stable version of the chart in its repository, if that is newer than the current one.
                type: string
              checks:
                description: The named checks, and the plugins that are observed or have a delay. At most 1000, the worst if there are more.
                items:
                  description: The result of one check of a service.
                  properties:
                    enforced:
                      description: False if the plugin's enforcement is Observe.
                      type: boolean
                    message:
                      description: What was found when a verdict last changed.
                      type: string
                    name:
                      description: The name of the check.
                      type: string
                    plugin:
                      description: The plugin that runs it.
                      type: string
                    status:
                      description: "The verdict: Healthy, Suspended, Progressing, Missing, Degraded or Unknown."
                      type: string
                    toleratedSince:
                      description: When a bad verdict began that does not count yet, because it has not lasted as long as the plugin's `for`.
                      format: date-time
                      type: string
                  required:
                  - enforced
                  - name
                  - plugin
                  - status
                  type: object
                type: array
              conditions:
                description: Ready, Progressing and Degraded sum up Patch, Install, Sync, Healthy, UpdateNamespace and Uninstall.
                items:
                  description: One aspect of an object's state.
                  properties:
                    lastTransitionTime:
                      description: When `status` last changed.
                      type: string
                    message:
                      description: Why, for people.
                      type: string
                    observedGeneration:
                      description: The generation of the spec that it is about.
                      format: int64
                      type: integer
                    reason:
                      description: Why, in one word that programs can match.
                      type: string
                    status:
                      description: "`True` or `False`."
                      type: string
                    type:
                      description: Which aspect it is, such as Ready.
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              currentChart:
                description: The chart that the current version belongs to.
                type: string
              currentMode:
                description: "What the operator does about a release: auto, manual or absent."
                enum:
                - auto
                - manual
                - absent
                type: string
              currentVersion:
                description: The chart version of the release. If the release is removed by hand, this is the version that comes back.
                type: string
              keptObjects:
                description: The objects that have left the release and were spared, until they go or come back. At most 200.
                items:
                  description: An object that has left the release, but not the cluster.
                  properties:
                    apiVersion:
                      description: The API version of the object.
                      type: string
                    kind:
                      description: The kind of the object.
                      type: string
                    name:
                      description: The name of the object.
                      type: string
                    namespace:
                      description: The namespace of the object. Left out if it is cluster-scoped.
                      type: string
                    reason:
                      description: Why it was not deleted.
                      type: string
                    uid:
                      description: Tells it from a later object of the same name.
                      type: string
                  type: object
                type: array
              mergedInputs:
                description: A hash of the spec, patches and plugins that the applied fields come from.
                type: string
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              observedRequests:
                description: A hash of the annotations retry, force, rollback-to, suspend and approve as this status has seen them.
                type: string
              ready:
                description: The same as the Ready condition.
                type: boolean
              rejectedInputs:
                description: Hashes of the inputs that a rollout has rejected. They stay rejected even if the release's Secrets are lost.
                type: string
              revision:
                description: The Helm revision of the release.
                format: int64
                type: integer
              rollout:
                description: The verification of the last upgrade, or the rejection of the current inputs.
                properties:
                  message:
                    description: What is awaited, or why the revision is rejected.
                    type: string
                  phase:
                    description: Verifying, Verified or Rejected.
                    type: string
                  revision:
                    description: The Helm revision that the phase is about.
                    format: int64
                    type: integer
                required:
                - phase
                - revision
                type: object
              settledInputs:
                description: A hash of the spec, patches and plugins that the release last matched.
                type: string
              unhealthyObjects:
                description: The worst of the objects that are not healthy, at most 20.
                items:
                  description: An object of the release that is not healthy.
                  properties:
                    apiVersion:
                      description: The API version of the object.
                      type: string
                    kind:
                      description: The kind of the object.
                      type: string
                    message:
                      description: What is wrong, or what is awaited.
                      type: string
                    name:
                      description: The name of the object.
                      type: string
                    namespace:
                      description: The namespace of the object. Left out if it is cluster-scoped.
                      type: string
                    plugin:
                      description: The plugin that gave the verdict.
                      type: string
                    status:
                      description: "The verdict: Suspended, Progressing, Missing, Degraded or Unknown."
                      type: string
                  type: object
                type: array
            type: object
        required:
        - spec
        title: ShturvalServiceConfig
        type: object
    served: true
    storage: true
    subresources:
      status: {}
