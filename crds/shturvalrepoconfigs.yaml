---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: shturvalrepoconfigs.ops.shturval.tech
spec:
  group: ops.shturval.tech
  names:
    categories:
    - shturval
    kind: ShturvalRepoConfig
    plural: shturvalrepoconfigs
    singular: shturvalrepoconfig
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.url
      name: URL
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
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: A Helm chart repository, over HTTP or OCI.
        properties:
          spec:
            description: A Helm chart repository, over HTTP or OCI.
            properties:
              insecure:
                description: Skips TLS verification, and allows plain HTTP for an OCI registry.
                type: boolean
              password:
                description: The password for basic authentication. Readable by whoever can read this object, so prefer secretRef.
                type: string
              secretRef:
                description: A Secret with any of the keys username, password, ca.crt, tls.crt and tls.key, or a docker config.
                properties:
                  name:
                    description: The name of the Secret.
                    type: string
                  namespace:
                    description: The namespace of the Secret.
                    type: string
                required:
                - name
                - namespace
                type: object
              url:
                description: A base URL, the URL of an index.yaml, or oci://host/path.
                maxLength: 2048
                minLength: 1
                type: string
              username:
                description: The user name for basic authentication.
                type: string
              verify:
                description: Refuses every chart that none of these keys has signed.
                properties:
                  secretRef:
                    description: "A Secret with public keys: Cosign's in keys named *.pub, and PGP's in keys named *.gpg or *.asc."
                    properties:
                      name:
                        description: The name of the Secret.
                        type: string
                      namespace:
                        description: The namespace of the Secret.
                        type: string
                    required:
                    - name
                    - namespace
                    type: object
                required:
                - secretRef
                type: object
            required:
            - url
            type: object
          status:
            description: What the operator reports about a repository.
            properties:
              conditions:
                description: Install is true if the repository is registered, Sync if it answers, and Ready if both are.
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
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              ready:
                description: Whether the repository is registered and answers.
                type: boolean
            type: object
        required:
        - spec
        title: ShturvalRepoConfig
        type: object
    served: true
    storage: false
    subresources:
      status: {}
  - additionalPrinterColumns:
    - jsonPath: .spec.url
      name: URL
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
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1beta2
    schema:
      openAPIV3Schema:
        description: A Helm chart repository, over HTTP or OCI.
        properties:
          spec:
            description: A Helm chart repository, over HTTP or OCI.
            properties:
              insecure:
                description: Skips TLS verification, and allows plain HTTP for an OCI registry.
                type: boolean
              password:
                description: The password for basic authentication. Readable by whoever can read this object, so prefer secretRef.
                type: string
              secretRef:
                description: A Secret with any of the keys username, password, ca.crt, tls.crt and tls.key, or a docker config.
                properties:
                  name:
                    description: The name of the Secret.
                    type: string
                  namespace:
                    description: The namespace of the Secret.
                    type: string
                required:
                - name
                - namespace
                type: object
              url:
                description: A base URL, the URL of an index.yaml, or oci://host/path.
                maxLength: 2048
                minLength: 1
                type: string
              username:
                description: The user name for basic authentication.
                type: string
              verify:
                description: Refuses every chart that none of these keys has signed.
                properties:
                  secretRef:
                    description: "A Secret with public keys: Cosign's in keys named *.pub, and PGP's in keys named *.gpg or *.asc."
                    properties:
                      name:
                        description: The name of the Secret.
                        type: string
                      namespace:
                        description: The namespace of the Secret.
                        type: string
                    required:
                    - name
                    - namespace
                    type: object
                required:
                - secretRef
                type: object
            required:
            - url
            type: object
          status:
            description: What the operator reports about a repository.
            properties:
              conditions:
                description: Install is true if the repository is registered, Sync if it answers, and Ready if both are.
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
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              ready:
                description: Whether the repository is registered and answers.
                type: boolean
            type: object
        required:
        - spec
        title: ShturvalRepoConfig
        type: object
    served: true
    storage: true
    subresources:
      status: {}
