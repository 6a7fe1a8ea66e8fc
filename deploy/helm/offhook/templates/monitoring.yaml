{{- with .Values.monitoring }}
{{- if .podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "offhook.metadata" $ | nindent 2 }}
    {{- with .labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "offhook.selector" $ | nindent 6 }}
  podMetricsEndpoints:
    - port: http
      interval: 15s
{{- end }}
{{- if .alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "offhook.metadata" $ | nindent 2 }}
    {{- with .labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  {{- .alerts | nindent 2 }}
{{- end }}
{{- if .dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "offhook.name" $ }}-dashboard
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "offhook.selector" $ | nindent 4 }}
    grafana_dashboard: "1"
data:
  offhook.json: {{ toJson .dashboard }}
{{- end }}
{{- end }}
