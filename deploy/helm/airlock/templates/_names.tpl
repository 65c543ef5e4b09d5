{{/* Short enough for the longest suffix. */}}
{{- define "airlock.name" -}}
{{- $name := ternary .Release.Name (printf "%s-airlock" .Release.Name) (contains "airlock" .Release.Name) -}}
{{- $name | trunc 53 | trimSuffix "-" -}}
{{- end }}

{{- define "airlock.selector" -}}
app.kubernetes.io/name: airlock
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "airlock.labels" -}}
{{ include "airlock.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Takes the root and a suffix for the name. */}}
{{- define "airlock.metadata" -}}
{{- $root := first . -}}
name: {{ include "airlock.name" $root }}{{ last . }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "airlock.labels" $root | nindent 2 }}
{{- end }}

{{/* Takes the root and a component. */}}
{{- define "airlock.component" -}}
{{ include "airlock.selector" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* Takes the root, a listener's label in the domain, and its port in the Service. */}}
{{- define "airlock.origin" -}}
{{- $root := first . -}}
{{- $values := $root.Values -}}
{{- if $values.ingress.enabled -}}
http{{ if $values.ingress.tlsSecret }}s{{ end }}://{{ index . 1 }}.{{ $values.domain }}
{{- else -}}
{{- $host := printf "%s.%s.svc" (include "airlock.name" $root) $root.Release.Namespace -}}
{{- if $values.domain }}{{ $host = printf "%s.%s" (index . 1) $values.domain }}{{ end -}}
http{{ if $values.api.tlsSecret }}s{{ end }}://{{ $host }}:{{ last . }}
{{- end -}}
{{- end }}

{{- define "airlock.url" -}}
{{ .Values.url | default (include "airlock.origin" (list . "api" .Values.service.port)) }}
{{- end }}

{{- define "airlock.dataUrl" -}}
{{ .Values.dataUrl | default (include "airlock.origin" (list . "sandbox" .Values.service.dataPort)) }}
{{- end }}

{{/* Guests' ports are reached at the data plane's port. */}}
{{- define "airlock.domain" -}}
{{ .Values.domain }}{{ regexFind ":[0-9]+$" (include "airlock.dataUrl" .) }}
{{- end }}

{{- define "airlock.joinSecret" -}}
{{ .Values.joinToken.existingSecret | default (printf "%s-join" (include "airlock.name" .)) }}
{{- end }}

{{- define "airlock.adminSecret" -}}
{{ .Values.admin.existingSecret | default (printf "%s-admin" (include "airlock.name" .)) }}
{{- end }}

{{/* Takes the root, a Secret's name and a key. Gives the value that is stored, else a new one. */}}
{{- define "airlock.lasting" -}}
{{- $stored := lookup "v1" "Secret" (first .).Release.Namespace (index . 1) | dig "data" (last .) "" -}}
{{- $stored | b64dec | default (randAlphaNum 48) -}}
{{- end }}
