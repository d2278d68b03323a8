apiVersion: kind.x-k8s.io/v1alpha4
kind: Cluster
nodes:
  - role: control-plane
    # Loopback only: the development issuer signs in anyone.
    extraPortMappings:
      - {containerPort: 30080, hostPort: 8080, listenAddress: 127.0.0.1} # the gateway's node port
      - {containerPort: 8443, hostPort: 8443, listenAddress: 127.0.0.1} # the issuer
