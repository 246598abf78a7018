{{- $redis := .Values.secrets.MCP_REDIS_URL -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "mcp.labels" . | nindent 4 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  strategy:
    {{- if $redis }}
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
    {{- else }}
    type: Recreate # The volume attaches to one node at a time.
    {{- end }}
  selector:
    matchLabels: {{- include "mcp.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "mcp.labels" . | nindent 8 }}
      annotations:
        checksum/policy: {{ sha256sum .Values.policy | quote }} # The policy is read at startup, so a change must restart the pods.
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      enableServiceLinks: false # A Service named mcp would set MCP_PORT=tcp://...
      automountServiceAccountToken: false
      # The maximum shutdown time: twice ODOO_TIMEOUT, plus 15 seconds for the preStop delay and a margin.
      terminationGracePeriodSeconds: {{ default 120 .Values.settings.ODOO_TIMEOUT | ceil | int | mul 2 | add 15 }}
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "mcp.labels" . | nindent 14 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: mcp
          image: {{ printf "%s:%v" .Values.image.repository (default .Chart.AppVersion .Values.image.tag) | quote }}
          ports:
            - {name: http, containerPort: 8080}
          env:
            {{- range $name, $value := .Values.settings }}
            - name: {{ $name }}
              {{- /* Without toJson, Helm would render 1000000 as 1e+06. */}}
              value: {{ kindIs "string" $value | ternary $value (toJson $value) | quote }}
            {{- end }}
            {{- range $name, $secret := .Values.secrets }}
            - name: {{ $name }}
              valueFrom:
                secretKeyRef:
                  name: {{ required (printf "Set secrets.%s.name" $name) $secret.name | quote }}
                  key: {{ default $name $secret.key | quote }}
            {{- end }}
            {{- if .Values.policy }}
            - {name: MCP_POLICY_FILE, value: /etc/odoo-mcp/policy.toml}
            {{- end }}
          # No probe requests /ready. An Odoo or Redis outage affects all replicas, and clients would then get
          # the proxy's bare 503 instead of an error that names the cause.
          startupProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /health, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /health, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            preStop: # Keeps listening until the proxies have removed the pod from their endpoints.
              exec: {command: [sleep, "5"]}
          resources: {{ toJson .Values.resources }}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            {{- if not $redis }}
            - {name: data, mountPath: /data}
            {{- end }}
            {{- if .Values.policy }}
            - {name: policy, mountPath: /etc/odoo-mcp, readOnly: true}
            {{- end }}
      volumes:
        - {name: tmp, emptyDir: {}}
        {{- if not $redis }}
        - name: data
          persistentVolumeClaim: {claimName: {{ .Release.Name }}}
        {{- end }}
        {{- if .Values.policy }}
        - name: policy
          configMap: {name: {{ .Release.Name }}}
        {{- end }}
