# The CRD keeps a rollout's spec and plan as they are, and only the operator may write its status.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: agentws-gateway-rollouts
  labels:
    {{- include "agentws.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [agentws.dev]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [agentrollouts]
  matchConditions:
    - name: gateway
      expression: request.userInfo.username == {{ printf "system:serviceaccount:%s:agentws-gateway" .Release.Namespace | toJson }}
  variables:
    - name: before
      expression: "oldObject == null ? {} : oldObject.metadata.?annotations.orValue({})"
    - name: after
      expression: object.metadata.?annotations.orValue({})
  validations:
    - expression: >-
        oldObject != null ||
        (dyn(object.metadata).all(field, field in
        ['name', 'namespace', 'labels', 'uid', 'generation', 'creationTimestamp', 'managedFields']) &&
        object.metadata.?labels.orValue({}) == {'agentws.dev/workspace': object.spec.workspace})
      message: the gateway must create a rollout with its workspace's label and no other metadata
      reason: Forbidden
    - expression: >-
        oldObject == null ||
        (dyn(oldObject.metadata).all(field, field in ['annotations', 'managedFields'] || field in dyn(object.metadata)) &&
        dyn(object.metadata).all(field, field in ['annotations', 'managedFields', 'generation'] ||
        (field in dyn(oldObject.metadata) && dyn(object.metadata)[field] == dyn(oldObject.metadata)[field])))
      message: the gateway may not change labels, finalizers or owner references
      reason: Forbidden
    - expression: >-
        variables.before.all(key, key in variables.after && variables.after[key] == variables.before[key]) &&
        variables.after.all(key, key in variables.before ||
        (key in ['agentws.dev/decision', 'agentws.dev/apply', 'agentws.dev/snapshot-id'] &&
        size(variables.after[key]) <= 8192))
      message: the gateway may only add a rollout's decision, its snapshot and the request to apply it, each once
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: agentws-gateway-rollouts
  labels:
    {{- include "agentws.labels" . | nindent 4 }}
spec:
  policyName: agentws-gateway-rollouts
  validationActions: [Deny]
