{{- with .Values.autoscaling }}
{{- if .enabled }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "offhook.metadata" $ | nindent 2 }}
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: {{ include "offhook.name" $ }}
  minReplicas: {{ .minReplicas }}
  maxReplicas: {{ .maxReplicas }}
  metrics:
    - type: Pods
      pods:
        metric:
          name: offhook_calls
        target:
          type: AverageValue
          averageValue: {{ required "Set autoscaling.callsPerPod to about 60% of a pod's offhook_max_calls." .callsPerPod | quote }}
  behavior:
    # One pod at a time, so that the rest have room for the calls that it hands over.
    scaleDown:
      stabilizationWindowSeconds: 900
      policies:
        - type: Pods
          value: 1
          periodSeconds: {{ $.Values.drainSeconds | max 60 | min 1800 }}
{{- end }}
{{- end }}
