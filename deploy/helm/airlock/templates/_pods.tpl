{{/* What the pods of API replicas and workers share. Each takes the root and the component. */}}

{{- define "airlock.podMetadata" -}}
{{- $values := (first .).Values -}}
{{- $annotations := deepCopy (get $values (last .)).podAnnotations -}}
{{- if $values.metrics.enabled -}}
{{- $_ := merge $annotations (dict "prometheus.io/scrape" "true" "prometheus.io/port" (toString $values.metrics.port)) -}}
{{- end -}}
labels:
  {{- include "airlock.component" . | nindent 2 }}
{{- with $annotations }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{- define "airlock.podSettings" -}}
{{- $values := (first .).Values -}}
{{- $own := get $values (last .) -}}
automountServiceAccountToken: false
# A Service named airlock would set variables that begin with AIRLOCK_.
enableServiceLinks: false
terminationGracePeriodSeconds: {{ int $own.terminationGracePeriodSeconds }}
nodeSelector:
  {{- merge (deepCopy $own.nodeSelector) (dict "kubernetes.io/os" "linux" "kubernetes.io/arch" "amd64") | toYaml | nindent 2 }}
{{- range $field, $value := pick $own "tolerations" "affinity" "priorityClassName" }}
{{- if $value }}
{{ toYaml (dict $field $value) }}
{{- end }}
{{- end }}
{{- with $values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "airlock.containerSettings" -}}
{{- $root := first . -}}
{{- $values := $root.Values -}}
{{- $scheme := ternary "HTTPS" "HTTP" (and (eq (last .) "api") (ne $values.api.tlsSecret "")) -}}
image: {{ printf "%s:%s" $values.image.repository ($values.image.tag | default $root.Chart.AppVersion) | quote }}
imagePullPolicy: {{ $values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
resources:
  {{- toYaml (get $values (last .)).resources | nindent 2 }}
# A first start copies the stock template, and may migrate the database.
startupProbe:
  httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
  periodSeconds: 2
  timeoutSeconds: 2
  failureThreshold: 300
# Patient, since a busy node answers late and a restart ends every stream.
livenessProbe:
  httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
  periodSeconds: 10
  timeoutSeconds: 10
  failureThreshold: 6
readinessProbe:
  httpGet: {path: /readyz, port: http, scheme: {{ $scheme }}}
  periodSeconds: 5
  timeoutSeconds: 5
{{- end }}

{{/* Takes the root and a port. */}}
{{- define "airlock.listen" -}}
{{ if (first .).Values.ipv6 }}[::]{{ end }}:{{ last . }}
{{- end }}

{{/* These go last, so that extraArgs have the last word. */}}
{{- define "airlock.args" -}}
{{- $root := first . -}}
{{- $values := $root.Values -}}
- --role={{ last . }}
- --listen={{ include "airlock.listen" (list $root 8080) }}
- --join-token-file=/etc/airlock/join/join-token
{{- if $values.metrics.enabled }}
- --metrics-listen={{ include "airlock.listen" (list $root $values.metrics.port) }}
{{- end }}
{{- if ne $values.logFormat "text" }}
- --log-format={{ $values.logFormat }}
{{- end }}
{{- with $values.otlpEndpoint }}
- {{ printf "--otlp-endpoint=%s" . | quote }}
{{- end }}
{{- range concat $values.extraArgs (get $values (last .)).extraArgs }}
- {{ quote . }}
{{- end }}
{{- end }}

{{- define "airlock.env" -}}
{{- $root := first . -}}
{{- $values := $root.Values -}}
{{- $database := $values.database.existingSecret -}}
{{- $login := $values.blobs.existingSecret -}}
{{- $blobs := $values.blobs.url -}}
{{- if $values.trial.enabled -}}
{{- $trial := printf "%s-trial" (include "airlock.name" $root) -}}
{{- $database = $trial -}}
{{- $login = $trial -}}
{{- $blobs = printf "s3://airlock?endpoint=http://%s:8333" $trial -}}
{{- end -}}
- name: AIRLOCK_DATABASE
  valueFrom:
    secretKeyRef: {name: {{ quote $database }}, key: url}
- name: AIRLOCK_BLOBS
  value: {{ quote $blobs }}
{{- range list "AWS_ACCESS_KEY_ID" "AWS_SECRET_ACCESS_KEY" "AWS_SESSION_TOKEN" }}
- name: {{ . }}
  valueFrom:
    secretKeyRef: {name: {{ quote $login }}, key: {{ . }}, optional: {{ eq . "AWS_SESSION_TOKEN" }}}
{{- end }}
{{- with concat $values.extraEnv (get $values (last .)).extraEnv }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{- define "airlock.ports" -}}
- {name: http, containerPort: 8080}
{{- if (first .).Values.metrics.enabled }}
- {name: metrics, containerPort: {{ (first .).Values.metrics.port }}}
{{- end }}
{{- end }}

{{- define "airlock.volumeMounts" -}}
{{- $values := (first .).Values -}}
- {name: state, mountPath: /var/lib/airlock}
- {name: tmp, mountPath: /tmp}
- {name: join, mountPath: /etc/airlock/join, readOnly: true}
{{- with concat $values.extraVolumeMounts (get $values (last .)).extraVolumeMounts }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{- define "airlock.volumes" -}}
{{- $values := (first .).Values -}}
- name: tmp
  emptyDir: {}
- name: join
  secret:
    secretName: {{ include "airlock.joinSecret" (first .) | quote }}
    items: [{key: join-token, path: join-token}]
    defaultMode: 256 # 0400; an fsGroup adds its own bit
{{- with concat $values.extraVolumes (get $values (last .)).extraVolumes }}
{{ toYaml . }}
{{- end }}
{{- end }}
