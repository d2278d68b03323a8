{{- $gateway := printf "system:serviceaccount:%s:agentws-gateway" .Release.Namespace -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: agentws-namespace
  labels:
    {{- include "agentws.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [agentws.dev]
        apiVersions: ["*"]
        operations: [CREATE]
        resources: [agentworkspaces, agentworkspaceclasses]
  validations:
    - expression: request.namespace == {{ toJson .Values.workspaceNamespace }}
      message: agentws watches only the namespace {{ .Values.workspaceNamespace }}; create this object there
---
# The gateway faces the internet. These are lists of what it may set, so a field added later is refused.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: agentws-gateway-create
  labels:
    {{- include "agentws.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [agentws.dev]
        apiVersions: ["*"]
        operations: [CREATE]
        resources: [agentworkspaces]
  matchConditions:
    - name: gateway
      expression: request.userInfo.username == {{ toJson $gateway }}
  validations:
    - expression: dyn(object.spec).all(field, field in ['owner', 'className'])
      message: the gateway may set only spec.owner and spec.className
      reason: Forbidden
    - expression: dyn(object.spec.owner).all(field, field in ['issuer', 'subject']) && has(object.spec.owner.issuer)
      message: the gateway must name the owner by issuer and subject
      reason: Forbidden
    - expression: >-
        {{ toJson .Values.selfServiceClasses }}.exists(name, name == object.spec.?className.orValue('default'))
      message: the gateway may use only the classes in selfServiceClasses
      reason: Forbidden
    - expression: >-
        dyn(object.metadata).all(field, field in
        ['name', 'namespace', 'uid', 'generation', 'creationTimestamp', 'managedFields'])
      message: the gateway may not set labels, annotations, finalizers or owner references
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: agentws-gateway-update
  labels:
    {{- include "agentws.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [agentws.dev]
        apiVersions: ["*"]
        operations: [UPDATE]
        resources: [agentworkspaces]
  matchConditions:
    - name: gateway
      expression: request.userInfo.username == {{ toJson $gateway }}
  variables:
    - name: before
      expression: oldObject.metadata.?annotations.orValue({})
    - name: after
      expression: object.metadata.?annotations.orValue({})
  validations:
    - expression: object.spec == oldObject.spec
      message: the gateway may not change a workspace's spec
      reason: Forbidden
    - expression: >-
        dyn(oldObject.metadata).all(field, field == 'managedFields' || field in dyn(object.metadata)) &&
        dyn(object.metadata).all(field, field in ['annotations', 'managedFields'] ||
        (field in dyn(oldObject.metadata) && dyn(object.metadata)[field] == dyn(oldObject.metadata)[field]))
      message: the gateway may not change labels, finalizers or owner references
      reason: Forbidden
    - expression: >-
        variables.before.all(key, key in variables.after && variables.after[key] == variables.before[key]) &&
        variables.after.all(key, key in variables.before ||
        (key == 'agentws.dev/pinned-owner' && has(object.spec.owner.email)))
      message: the gateway may only add agentws.dev/pinned-owner, once, to a workspace with an email owner
      reason: Forbidden
---
# Reopening an invitation would let another person into a sandbox that is running on the first one's files.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: agentws-pinned-owner
  labels:
    {{- include "agentws.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [agentws.dev]
        apiVersions: ["*"]
        operations: [UPDATE]
        resources: [agentworkspaces]
  variables:
    - name: before
      expression: oldObject.metadata.?annotations[?'agentws.dev/pinned-owner'].orValue('')
  validations:
    - expression: >-
        variables.before == '' ||
        variables.before == object.metadata.?annotations[?'agentws.dev/pinned-owner'].orValue('')
      message: agentws.dev/pinned-owner cannot be changed or removed; delete the workspace and create it again
{{- range list "agentws-namespace" "agentws-gateway-create" "agentws-gateway-update" "agentws-pinned-owner" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ . }}
  labels:
    {{- include "agentws.labels" $ | nindent 4 }}
spec:
  policyName: {{ . }}
  validationActions: [Deny]
{{- end }}
