# A starting point for Google Kubernetes Engine. The cluster needs:
#   - the Persistent Disk CSI driver, and a VolumeSnapshotClass pd (driver pd.csi.storage.gke.io, deletionPolicy Delete)
#   - Dataplane V2, which enforces network policies
#   - a node pool with GKE Sandbox, or else remove runtimeClassName
#   - a Gateway named public, and for the Service agentws a GCPBackendPolicy with timeoutSec 75 and a HealthCheckPolicy
#     for the path /health
publicUrl: https://agentws.example.com
oidc:
  issuer: https://id.example.com
httpRoute:
  enabled: true
  parentRefs: [{name: public, namespace: gateways}]
tools:
  include: [delete_snapshot, workspace_delete]
sandbox:
  # GKE's default range for Services looks public.
  privateCidrs: [34.118.224.0/20]
defaultClass:
  storage: {size: 20Gi, storageClassName: standard-rwo}
  runtimeClassName: gvisor
  warmPool: {size: 3}
  maxUptime: 7d
  snapshots:
    volumeSnapshotClassName: pd
    keepFor: 30d
    schedules: [{name: daily, every: 1d, keep: 7}]
