# A Deployment of more than one replica must say how its pods are kept apart.
# It takes effect through a binding: warn.yaml or deny.yaml.
#
# Its limit: `kubectl scale` and autoscalers write deployments/scale, which has no pod template, so
# a Deployment admitted with one replica can be scaled past it. `gameday audit` finds those.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: spread-replicas
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [apps]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [deployments]
  matchConditions:
    # Removing a finalizer is an update, and refusing it would leave a deletion hanging.
    - name: not-being-deleted
      expression: "!has(object.metadata.deletionTimestamp)"
  variables:
    - name: pod
      expression: object.spec.template.spec
    # A rule with no selector matches no pod.
    - name: spread
      expression: variables.pod.?topologySpreadConstraints.orValue([]).exists(c, has(c.labelSelector))
    - name: required
      expression: >-
        variables.pod.?affinity.?podAntiAffinity.?requiredDuringSchedulingIgnoredDuringExecution.orValue([])
        .exists(t, has(t.labelSelector))
    - name: preferred
      expression: >-
        variables.pod.?affinity.?podAntiAffinity.?preferredDuringSchedulingIgnoredDuringExecution.orValue([])
        .exists(t, has(t.podAffinityTerm.labelSelector))
  validations:
    - expression: object.spec.?replicas.orValue(1) <= 1 || variables.spread || variables.required || variables.preferred
      message: >-
        a Deployment of more than one replica needs topologySpreadConstraints or podAntiAffinity,
        with a labelSelector, or all its pods may land on one node
