# e2e/lib/install.sh fills in the @NAMES@ and adds the Secret.
apiVersion: v1
kind: Namespace
metadata: {name: agentws-dev}
---
apiVersion: v1
kind: Service
metadata: {name: issuer, namespace: agentws-dev}
spec:
  selector: {app.kubernetes.io/name: issuer}
  ports: [{name: https, port: 443, targetPort: 8443}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: issuer, namespace: agentws-dev}
spec:
  # Two pods cannot hold the node's ports at once.
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: issuer}
  template:
    metadata:
      labels: {app.kubernetes.io/name: issuer}
    spec:
      hostNetwork: true
      automountServiceAccountToken: false
      enableServiceLinks: false
      containers:
        - name: issuer
          image: "@IMAGE@"
          imagePullPolicy: Never
          env:
            - {name: ISSUER_URL, value: "@ISSUER_URL@"}
            - {name: MCP_URL, value: "@MCP_URL@"}
            - {name: KNOWS_MCP, value: "@KNOWS_MCP@"}
            - {name: KEYS_DIR, value: /keys}
          startupProbe:
            httpGet: {scheme: HTTPS, port: 8443, path: /jwks}
            periodSeconds: 1
            failureThreshold: 120
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts: [{name: keys, mountPath: /keys, readOnly: true}]
      volumes: [{name: keys, secret: {secretName: issuer}}]
