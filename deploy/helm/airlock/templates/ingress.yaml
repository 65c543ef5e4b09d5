{{- if .Values.ingress.enabled }}
{{- $domain := required "ingress.enabled needs a domain, such as box.example.com" .Values.domain }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "airlock.metadata" (list . "") | nindent 2 }}
  {{- with .Values.ingress.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with .Values.ingress.tlsSecret }}
  tls:
    - secretName: {{ quote . }}
      hosts: ["api.{{ $domain }}", "*.{{ $domain }}"]
  {{- end }}
  rules:
    {{- range list (list "api" "http") (list "*" "data") }}
    - host: "{{ first . }}.{{ $domain }}"
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: {{ include "airlock.name" $ }}
                port: {name: {{ last . }}}
    {{- end }}
{{- end }}
