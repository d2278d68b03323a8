# A workspace for someone whose subject you do not know, with an image and a volume of its own.
apiVersion: agentws.dev/v1alpha1
kind: AgentWorkspace
metadata:
  name: bob
  namespace: agentws-workspaces
spec:
  owner:
    email: bob@example.com
  image: python:3.13
  storage:
    size: 50Gi
  env:
    - name: TZ
      value: Europe/Berlin
