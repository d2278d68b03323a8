# The smallest workspace. Everything else comes from the default class.
apiVersion: agentws.dev/v1alpha1
kind: AgentWorkspace
metadata:
  name: alice
  namespace: agentws-workspaces
spec:
  owner:
    subject: alice
