//! Internal to agentws: the MCP test harness, black-box tests and benchmarks.
