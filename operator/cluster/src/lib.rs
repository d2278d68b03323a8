//! Internal to agentws: the gateway's back end on Kubernetes.
