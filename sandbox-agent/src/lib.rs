//! Internal to agentws: the gRPC server that runs in each sandbox.
