{{/* Both outlast `helm uninstall`, as the database does that they belong to. */}}
{{- if not .Values.joinToken.existingSecret }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "airlock.metadata" (list . "-join") | nindent 2 }}
  annotations: {helm.sh/resource-policy: keep}
data:
  join-token: {{ include "airlock.lasting" (list . (include "airlock.joinSecret" .) "join-token") | b64enc }}
{{- end }}
{{- if and .Values.admin.email (not .Values.admin.existingSecret) }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "airlock.metadata" (list . "-admin") | nindent 2 }}
  annotations: {helm.sh/resource-policy: keep}
data:
  admin-password: {{ include "airlock.lasting" (list . (include "airlock.adminSecret" .) "admin-password") | b64enc }}
{{- end }}
