{{- if .Values.trial.enabled }}
{{- $name := printf "%s-trial" (include "airlock.name" .) }}
{{- $password := include "airlock.lasting" (list . $name "password") }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "airlock.metadata" (list . "-trial") | nindent 2 }}
data:
  password: {{ b64enc $password }}
  url: {{ printf "postgres://airlock:%s@%s/airlock" $password $name | b64enc }}
  AWS_ACCESS_KEY_ID: {{ b64enc "airlock" }}
  AWS_SECRET_ACCESS_KEY: {{ include "airlock.lasting" (list . $name "AWS_SECRET_ACCESS_KEY") | b64enc }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "airlock.metadata" (list . "-trial") | nindent 2 }}
spec:
  selector:
    {{- include "airlock.component" (list . "trial") | nindent 4 }}
  ports:
    - {name: postgres, port: 5432}
    - {name: s3, port: 8333}
---
# One pod, so that the records and the objects that they name are lost together.
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "airlock.metadata" (list . "-trial") | nindent 2 }}
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels:
      {{- include "airlock.component" (list . "trial") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "airlock.component" (list . "trial") | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      containers:
        - name: postgres
          image: {{ quote .Values.trial.postgresImage }}
          env:
            - {name: PGDATA, value: /data/postgres}
            - {name: POSTGRES_USER, value: airlock}
            - name: POSTGRES_PASSWORD
              valueFrom: {secretKeyRef: {name: {{ $name }}, key: password}}
          readinessProbe:
            exec: {command: [pg_isready, --host=127.0.0.1, --username=airlock]}
            periodSeconds: 5
            timeoutSeconds: 5
          volumeMounts: [{name: postgres, mountPath: /data}]
        - name: seaweedfs
          image: {{ quote .Values.trial.seaweedfsImage }}
          # Only S3 asks for a login, so the rest stays on loopback.
          command:
            - weed
            - server
            - -dir=/data
            - -ip=127.0.0.1
            - -ip.bind=127.0.0.1
            - -master.telemetry=false
            - -master.volumeSizeLimitMB=1024
            - -volume.max=0
            - -s3
            - -s3.ip.bind=0.0.0.0
            - -s3.port.iceberg=0
          env:
            {{- range list "AWS_ACCESS_KEY_ID" "AWS_SECRET_ACCESS_KEY" }}
            - name: {{ . }}
              valueFrom: {secretKeyRef: {name: {{ $name }}, key: {{ . }}}}
            {{- end }}
          # The pod is ready once the bucket is there.
          startupProbe:
            exec:
              command:
                - sh
                - -c
                - >-
                  printf '%s\n' 's3.bucket.create -name airlock' s3.bucket.list
                  | timeout 10 weed shell -master=127.0.0.1:9333 | grep -q 'airlock.*size'
            periodSeconds: 3
            timeoutSeconds: 15
            failureThreshold: 100
          readinessProbe:
            tcpSocket: {port: 8333}
            periodSeconds: 5
          volumeMounts: [{name: seaweedfs, mountPath: /data}]
      volumes:
        - {name: postgres, emptyDir: {}}
        - {name: seaweedfs, emptyDir: {}}
{{- end }}
