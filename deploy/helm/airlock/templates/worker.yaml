{{- $worker := list . "worker" }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "airlock.metadata" (list . "-worker") | nindent 2 }}
spec:
  updateStrategy:
    # No surge: one server at a time holds a node's state folder.
    rollingUpdate: {maxUnavailable: {{ .Values.worker.maxUnavailable }}, maxSurge: 0}
  selector:
    matchLabels:
      {{- include "airlock.component" $worker | nindent 6 }}
  template:
    metadata:
      {{- include "airlock.podMetadata" $worker | nindent 6 }}
    spec:
      {{- include "airlock.podSettings" $worker | nindent 6 }}
      # If the server were PID 1, its crash would end every VM. This way they end with the pod.
      shareProcessNamespace: true
      containers:
        - name: worker
          {{- include "airlock.containerSettings" $worker | nindent 10 }}
          securityContext:
            # Nothing less gives /dev/kvm and a cgroup tree that can be written.
            privileged: true
            runAsUser: 0
            readOnlyRootFilesystem: true
          args:
            - serve
            - --node-name=$(NODE_NAME)
            - --peer-listen={{ include "airlock.listen" (list . 8070) }}
            - --peer-address={{ ternary "[$(POD_IP)]" "$(POD_IP)" .Values.ipv6 }}:8070
            - --lease={{ .Values.worker.lease }}
            - --pool={{ .Values.worker.pool }}
            - --drain-on-stop
            - --drain-timeout={{ sub .Values.worker.terminationGracePeriodSeconds 30 }}s
            {{- if .Values.worker.emulate }}
            - --emulate
            {{- end }}
            {{- with .Values.worker.maxMemory }}
            - --max-memory={{ . }}
            {{- end }}
            {{- include "airlock.args" $worker | nindent 12 }}
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            {{- include "airlock.env" $worker | nindent 12 }}
          ports:
            - {name: peer, containerPort: 8070}
            {{- include "airlock.ports" $worker | nindent 12 }}
          volumeMounts:
            {{- include "airlock.volumeMounts" $worker | nindent 12 }}
      volumes:
        # Running sandboxes' disks are here alone, so it must outlast the pod.
        - name: state
          hostPath:
            path: {{ .Values.worker.statePath | default (printf "/var/lib/airlock-%s-%s" .Release.Namespace .Release.Name) | quote }}
            type: DirectoryOrCreate
        {{- include "airlock.volumes" $worker | nindent 8 }}
