# A local cluster for helm/airlock/values-kind.yaml, with two workers so that sandboxes can move.
apiVersion: kind.x-k8s.io/v1alpha4
kind: Cluster
name: airlock
nodes:
  - role: control-plane
    extraPortMappings:
      - {containerPort: 30080, hostPort: 8080, listenAddress: 127.0.0.1}
      - {containerPort: 30090, hostPort: 8090, listenAddress: 127.0.0.1}
  - role: worker
  - role: worker
