//! Internal to agentws: the MCP gateway.
