{{- $api := list . "api" }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "airlock.metadata" (list . "-api") | nindent 2 }}
spec:
  replicas: {{ .Values.api.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      {{- include "airlock.component" $api | nindent 6 }}
  template:
    metadata:
      {{- include "airlock.podMetadata" $api | nindent 6 }}
    spec:
      {{- include "airlock.podSettings" $api | nindent 6 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "airlock.component" $api | nindent 14 }}
      containers:
        - name: api
          {{- include "airlock.containerSettings" $api | nindent 10 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          args:
            - serve
            - --data-listen={{ include "airlock.listen" (list . 8090) }}
            - {{ printf "--url=%s" (include "airlock.url" .) | quote }}
            - {{ printf "--data-url=%s" (include "airlock.dataUrl" .) | quote }}
            {{- if .Values.domain }}
            - --domain={{ include "airlock.domain" . }}
            {{- end }}
            {{- if .Values.api.tlsSecret }}
            - --tls-cert=/etc/airlock/tls/tls.crt
            - --tls-key=/etc/airlock/tls/tls.key
            {{- end }}
            {{- with .Values.admin.email }}
            - {{ printf "--admin-email=%s" . | quote }}
            - --admin-password-file=/etc/airlock/admin/admin-password
            {{- end }}
            {{- include "airlock.args" $api | nindent 12 }}
          env:
            # The volume itself belongs to root. In a variable, `kubectl exec` finds the folder too.
            - {name: AIRLOCK_STATE, value: /var/lib/airlock/replica}
            {{- include "airlock.env" $api | nindent 12 }}
          ports:
            - {name: data, containerPort: 8090}
            {{- include "airlock.ports" $api | nindent 12 }}
          lifecycle:
            # New connections arrive until every proxy has heard that the pod is going.
            preStop:
              exec: {command: [sleep, "5"]}
          volumeMounts:
            {{- if .Values.api.tlsSecret }}
            - {name: tls, mountPath: /etc/airlock/tls, readOnly: true}
            {{- end }}
            {{- if .Values.admin.email }}
            - {name: admin, mountPath: /etc/airlock/admin, readOnly: true}
            {{- end }}
            {{- include "airlock.volumeMounts" $api | nindent 12 }}
      volumes:
        - name: state
          emptyDir: {sizeLimit: {{ .Values.api.scratchSize }}}
        {{- with .Values.api.tlsSecret }}
        - name: tls
          secret: {secretName: {{ quote . }}, defaultMode: 256}
        {{- end }}
        {{- if .Values.admin.email }}
        - name: admin
          secret:
            secretName: {{ include "airlock.adminSecret" . | quote }}
            items: [{key: admin-password, path: admin-password}]
            defaultMode: 256
        {{- end }}
        {{- include "airlock.volumes" $api | nindent 8 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "airlock.metadata" (list . "-api") | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "airlock.component" $api | nindent 6 }}
