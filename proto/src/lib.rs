//! The contract between the agentws gateway and a sandbox: gRPC, its client, and the rules for tools.
