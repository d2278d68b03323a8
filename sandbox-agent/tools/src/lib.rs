//! Internal to agentws: the light tool families of the sandbox agent.
