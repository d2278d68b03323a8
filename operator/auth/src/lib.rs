//! Internal to agentws: token checks.
