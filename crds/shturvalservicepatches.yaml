---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: shturvalservicepatches.ops.shturval.tech
spec:
  group: ops.shturval.tech
  names:
    categories:
    - shturval
    kind: ShturvalServicePatch
    plural: shturvalservicepatches
    shortNames:
    - ssp
    singular: shturvalservicepatch
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.shturvalServiceConfigName
      name: Service
      priority: 0
      type: string
    - jsonPath: .spec.patchOrder
      name: Order
      priority: 0
      type: integer
    - jsonPath: .spec.mode
      name: Mode
      priority: 0
      type: string
    - jsonPath: .status.conditions[?(@.type=="Accepted")].status
      name: Accepted
      priority: 0
      type: string
    - jsonPath: .status.conditions[?(@.type=="Applied")].status
      name: Applied
      priority: 0
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      priority: 0
      type: date
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: Changes the mode or values of one ShturvalServiceConfig.
        properties:
          spec:
            description: Changes the mode or values of one ShturvalServiceConfig.
            properties:
              customvalues:
                description: Merged into the service's values. A key "-name" deletes "name".
                type: object
                x-kubernetes-preserve-unknown-fields: true
              mode:
                description: Replaces the service's mode.
                enum:
                - auto
                - manual
                - absent
                type: string
              patchOrder:
                description: Lower is applied first, so higher wins. Ties go by name.
                format: int64
                type: integer
              shturvalServiceConfigName:
                description: The service to patch.
                maxLength: 253
                minLength: 1
                type: string
            required:
            - shturvalServiceConfigName
            type: object
          status:
            properties:
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      description: When `status` last changed.
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      format: int64
                      type: integer
                    reason:
                      type: string
                    status:
                      description: "`True` or `False`."
                      type: string
                    type:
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
                format: int64
                type: integer
            type: object
        required:
        - spec
        title: ShturvalServicePatch
        type: object
    served: true
    storage: false
    subresources:
      status: {}
  - additionalPrinterColumns:
    - jsonPath: .spec.shturvalServiceConfigName
      name: Service
      priority: 0
      type: string
    - jsonPath: .spec.patchOrder
      name: Order
      priority: 0
      type: integer
    - jsonPath: .spec.mode
      name: Mode
      priority: 0
      type: string
    - jsonPath: .status.conditions[?(@.type=="Accepted")].status
      name: Accepted
      priority: 0
      type: string
    - jsonPath: .status.conditions[?(@.type=="Applied")].status
      name: Applied
      priority: 0
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      priority: 0
      type: date
    name: v1beta2
    schema:
      openAPIV3Schema:
        description: Changes the mode or values of one ShturvalServiceConfig.
        properties:
          spec:
            description: Changes the mode or values of one ShturvalServiceConfig.
            properties:
              customvalues:
                description: Merged into the service's values. A key "-name" deletes "name".
                type: object
                x-kubernetes-preserve-unknown-fields: true
              mode:
                description: Replaces the service's mode.
                enum:
                - auto
                - manual
                - absent
                type: string
              patchOrder:
                description: Lower is applied first, so higher wins. Ties go by name.
                format: int64
                type: integer
              shturvalServiceConfigName:
                description: The service to patch.
                maxLength: 253
                minLength: 1
                type: string
            required:
            - shturvalServiceConfigName
            type: object
          status:
            properties:
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      description: When `status` last changed.
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      format: int64
                      type: integer
                    reason:
                      type: string
                    status:
                      description: "`True` or `False`."
                      type: string
                    type:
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
                format: int64
                type: integer
            type: object
        required:
        - spec
        title: ShturvalServicePatch
        type: object
    served: true
    storage: true
    subresources:
      status: {}
