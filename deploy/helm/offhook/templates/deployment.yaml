{{- $secret := required "Set secretName to a Secret with OFFHOOK_API_KEY and OFFHOOK_REDIS_URL." .Values.secretName }}
{{- $resources := deepCopy .Values.resources }}
{{- if .Values.gpus }}
{{- $gpus := dict "nvidia.com/gpu" .Values.gpus }}
{{- $resources = merge $resources (dict "requests" $gpus "limits" (deepCopy $gpus)) }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "offhook.metadata" . | nindent 2 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  progressDeadlineSeconds: {{ add .Values.startSeconds .Values.drainSeconds 600 }}
  strategy:
    rollingUpdate:
      {{- toYaml .Values.rollingUpdate | nindent 6 }}
  selector:
    matchLabels:
      {{- include "offhook.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "offhook.selector" . | nindent 8 }}
      annotations:
        checksum/config: {{ include (print .Template.BasePath "/config.yaml") . | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      # A Service named offhook would otherwise set OFFHOOK_PORT to its own address.
      enableServiceLinks: false
      automountServiceAccountToken: false
      # The two waits before SIGTERM, the drain, 10 s to hand over what is left, and 5 s to spare.
      terminationGracePeriodSeconds: {{ add 5 .Values.drainSeconds .Values.drainSeconds 10 5 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: gateway
          image: {{ required "Set image to one that you built from deploy/Dockerfile." .Values.image | quote }}
          ports:
            - name: http
              containerPort: 8080
          envFrom:
            - secretRef:
                name: {{ $secret | quote }}
          env:
            # Named again so that a pod does not start without them: it would run a Redis of its own.
            {{- range list "OFFHOOK_API_KEY" "OFFHOOK_REDIS_URL" }}
            - name: {{ . }}
              valueFrom:
                secretKeyRef:
                  name: {{ $secret | quote }}
                  key: {{ . }}
            {{- end }}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          resources:
            {{- toYaml $resources | nindent 12 }}
          startupProbe:
            httpGet: {path: /ready, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
            failureThreshold: {{ div .Values.startSeconds 5 }}
          # A frozen pod must leave the Service before another pod redirects its calls, which takes 5 to 6 s.
          readinessProbe:
            httpGet: {path: /ready, port: http}
            periodSeconds: 1
            timeoutSeconds: 1
            failureThreshold: 3
          livenessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 3
            # A pod that is stuck has no calls worth waiting for.
            terminationGracePeriodSeconds: 20
          lifecycle:
            # An idle gateway exits at once, and the ingress takes a moment to stop using it.
            # The spool may be deleted with the pod, so also wait while Redis refuses its records.
            preStop:
              exec:
                command:
                  - python
                  - -c
                  - |
                    import time, urllib.request as request
                    time.sleep(5)
                    opener = request.build_opener(request.ProxyHandler({}))
                    deadline = time.monotonic() + {{ int .Values.drainSeconds }}
                    while time.monotonic() < deadline:
                        metrics = opener.open("http://127.0.0.1:8080/metrics", timeout=5).read().decode()
                        if "\noffhook_store_writable 1" in metrics or "\noffhook_unsaved_calls 0" in metrics:
                            break
                        time.sleep(1)
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: config, mountPath: /etc/offhook, readOnly: true}
            - {name: cache, mountPath: /cache}
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap:
            name: {{ include "offhook.name" . }}
        - name: cache
          {{- if or .Values.modelCache.existingClaim .Values.modelCache.storageClass }}
          persistentVolumeClaim:
            claimName: {{ .Values.modelCache.existingClaim | default (include "offhook.name" .) | quote }}
          {{- else }}
          emptyDir:
            sizeLimit: {{ .Values.modelCache.size }}
          {{- end }}
        - name: data
          {{- with .Values.spool.existingClaim }}
          persistentVolumeClaim:
            claimName: {{ quote . }}
          {{- else }}
          emptyDir: {}
          {{- end }}
        - name: tmp
          emptyDir: {}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "offhook.selector" . | nindent 14 }}
      {{- range $field := list "runtimeClassName" "imagePullSecrets" "nodeSelector" "affinity" "tolerations" }}
      {{- with get $.Values $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
