//! The agentws.dev custom resources, with their conditions and labels.
