{{- $service := .Values.service }}
apiVersion: v1
kind: Service
metadata:
  {{- include "airlock.metadata" (list . "") | nindent 2 }}
  {{- with $service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ $service.type }}
  selector:
    {{- include "airlock.component" (list . "api") | nindent 4 }}
  ports:
    - name: http
      port: {{ $service.port }}
      targetPort: http
      {{- with $service.nodePort }}
      nodePort: {{ . }}
      {{- end }}
    - name: data
      port: {{ $service.dataPort }}
      targetPort: data
      {{- with $service.dataNodePort }}
      nodePort: {{ . }}
      {{- end }}
