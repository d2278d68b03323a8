# Larger sandboxes for one group. For first calls, also set the chart's selfServiceClasses to [large, default].
apiVersion: agentws.dev/v1alpha1
kind: AgentWorkspaceClass
metadata:
  name: large
  namespace: agentws-workspaces
spec:
  selfService:
    groups: [data-science]
  storage:
    size: 100Gi
  resources:
    requests: {cpu: 2, memory: 8Gi}
    limits: {cpu: 8, memory: 32Gi}
  idleTimeout: 2h
  warmPool: {size: 1}
  snapshots:
    schedules: [{name: daily, every: 1d, keep: 7}]
---
# Throw-away sandboxes that can reach one internal range and nothing else. They last three days, and their volumes
# go with them.
apiVersion: agentws.dev/v1alpha1
kind: AgentWorkspaceClass
metadata:
  name: scratch
  namespace: agentws-workspaces
spec:
  expireAfter: 3d
  storage:
    size: 1Gi
    retain: false
  egress:
    mode: None
    cidrs: [10.20.0.0/16]
