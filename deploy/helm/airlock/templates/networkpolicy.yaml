{{/* Only what comes in is limited. What sandboxes send is their gateways' to judge. */}}
{{- define "airlock.metricsRule" -}}
{{- if and .Values.metrics.enabled .Values.networkPolicy.metricsFrom -}}
- ports: [{port: {{ .Values.metrics.port }}}]
  from:
    {{- toYaml .Values.networkPolicy.metricsFrom | nindent 4 }}
{{- end }}
{{- end }}

{{- define "airlock.fromMembers" -}}
from:
  {{- range list "api" "worker" }}
  - podSelector:
      matchLabels:
        {{- include "airlock.component" (list $ .) | nindent 8 }}
  {{- end }}
{{- end }}

{{- if .Values.networkPolicy.enabled }}
{{- range list "api" "worker" (ternary "trial" "" .Values.trial.enabled) | compact }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "airlock.metadata" (list $ (print "-" .)) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "airlock.component" (list $ .) | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    {{- if eq . "api" }}
    - ports: [{port: 8080}, {port: 8090}]
      {{- with $.Values.networkPolicy.apiFrom }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- include "airlock.metricsRule" $ | nindent 4 }}
    {{- else if eq . "worker" }}
    - ports: [{port: 8070}]
      {{- include "airlock.fromMembers" $ | nindent 6 }}
    {{- include "airlock.metricsRule" $ | nindent 4 }}
    {{- else }}
    - ports: [{port: 5432}, {port: 8333}]
      {{- include "airlock.fromMembers" $ | nindent 6 }}
    {{- end }}
{{- end }}
{{- end }}
