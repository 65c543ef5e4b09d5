# docs/kubernetes.md explains the choices. Secrets are only ever named here.

image:
  repository: airlock   # built from deploy/Dockerfile
  tag: ""               # default: the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: []       # names of Secrets

database:
  existingSecret: airlock-database   # key `url`: postgres://USER:PASSWORD@HOST/DATABASE

blobs:
  url: s3://airlock                  # s3://BUCKET[/PREFIX][?endpoint=URL&region=NAME]
  # Keys AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and, if need be, AWS_SESSION_TOKEN.
  existingSecret: airlock-blobs

joinToken:
  existingSecret: ""    # key `join-token`; default: generated once

admin:
  email: admin@example.com           # the first operator; "" makes none
  existingSecret: ""    # key `admin-password`; default: generated once

# Guests' ports are at PORT-ID.DOMAIN, and the Ingress serves api.DOMAIN and *.DOMAIN.
domain: ""
# Where clients find the two listeners. Default: the Ingress, else the Service.
url: ""
dataUrl: ""

ipv6: false             # whether pods' first address is IPv6
logFormat: text         # or json
otlpEndpoint: ""
metrics:
  enabled: false        # a listener for /metrics, and annotations for Prometheus
  port: 9090

# For API replicas and workers alike. Each of those has the same four of its own.
extraArgs: []           # flags of `airlock serve`, such as --e2b-egress=none
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

api:
  replicas: 2
  tlsSecret: ""         # a kubernetes.io/tls Secret: the replicas then serve TLS themselves
  scratchSize: 80Gi     # holds uploads on their way to the bucket; see --max-image
  terminationGracePeriodSeconds: 60
  resources:
    requests: {cpu: 250m, memory: 256Mi}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  podAnnotations: {}
  extraArgs: []
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []

worker:
  emulate: false        # be ready without KVM: slow, and no security boundary
  pool: 2               # sandboxes of the stock template that each worker keeps ready
  maxMemory: ""         # for all of a worker's VMs, such as 48g; default: most of the node's
  lease: 30s
  statePath: ""         # on the node; default: /var/lib/airlock-NAMESPACE-NAME
  # A worker that is not drained by then is killed, with its running sandboxes.
  terminationGracePeriodSeconds: 900
  maxUnavailable: 1     # workers that an upgrade drains at once
  resources:
    requests: {cpu: 500m, memory: 1Gi}   # add maxMemory, if other pods share the node
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  podAnnotations: {}
  extraArgs: []
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []

service:
  type: ClusterIP
  annotations: {}
  port: 8080
  dataPort: 8090
  nodePort: 0           # 0: any
  dataNodePort: 0

ingress:
  enabled: false        # needs `domain`
  className: ""
  annotations: {}
  tlsSecret: ""         # a certificate for *.DOMAIN

networkPolicy:
  enabled: true
  apiFrom: []           # NetworkPolicy peers that may reach the API; default: anyone
  metricsFrom:          # those that may reach metrics; empty: nobody
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}

# PostgreSQL and SeaweedFS in place of `database` and `blobs`. Their data ends with their pod.
trial:
  enabled: false
  postgresImage: postgres:15
  seaweedfsImage: chrislusf/seaweedfs:4.18
