# For trying Airlock on the cluster of deploy/kind.yaml. Nothing is kept, and VMs may be emulated.

image:
  pullPolicy: Never     # `kind load docker-image` puts it there

url: http://127.0.0.1:8080
dataUrl: http://127.0.0.1:8090

api:
  replicas: 1

worker:
  emulate: true
  pool: 1
  maxMemory: 4g         # each of Kind's nodes sees all of the host's
  terminationGracePeriodSeconds: 120

service:
  type: NodePort
  nodePort: 30080
  dataNodePort: 30090

trial:
  enabled: true
