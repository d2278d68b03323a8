//! Internal to agentws: tests on a real cluster.
