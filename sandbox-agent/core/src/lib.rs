//! Internal to agentws: confined paths, file transactions, processes and OS calls.
