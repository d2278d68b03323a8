# The install without Helm. Set the two URLs below, then:
#
#   kubectl apply -f crds -f manifests/namespaces.yaml
#   kubectl apply -k manifests
#
# The CRDs and namespaces are left out on purpose. `kubectl delete -k` removes whatever is listed here, whatever its
# annotations say, and they hold everyone's workspaces and files.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - agentws.yaml

configMapGenerator:
  - name: agentws-urls
    namespace: agentws
    literals:
      - AGENTWS_PUBLIC_URL=https://agentws.example.com
      - AGENTWS_OIDC_ISSUER=https://id.example.com
