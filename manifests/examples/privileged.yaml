# Root, with every capability. It can reach everything on its node, and needs the chart's sandbox.allowPrivileged.
apiVersion: agentws.dev/v1alpha1
kind: AgentWorkspace
metadata:
  name: alice-privileged
  namespace: agentws-workspaces
spec:
  owner:
    subject: alice
  mode: Privileged
  docker:
    mode: Sidecar
  hostMounts:
    - hostPath: /var/log
      mountPath: /host/var/log
      readOnly: true
