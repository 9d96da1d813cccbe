# The PodGroup type, with the fields that the plugin reads. The scheduler cannot start without it.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: podgroups.scheduling.x-k8s.io
spec:
  group: scheduling.x-k8s.io
  scope: Namespaced
  names: {kind: PodGroup, plural: podgroups}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                minMember: {type: integer, minimum: 1}
                minResources:
                  type: object
                  additionalProperties: {x-kubernetes-int-or-string: true}
                scheduleTimeoutSeconds: {type: integer}
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
