//! Internal to agentws: the operator's reconcilers.
