apiVersion: v2
name: agentws
description: A persistent, isolated computer for each person's AI agents, behind one MCP URL.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.31.0-0"
keywords: [mcp, sandbox, operator]
