{{- define "offhook.name" -}}
{{ ternary .Release.Name (printf "%s-offhook" .Release.Name) (contains "offhook" .Release.Name) }}
{{- end }}

{{- define "offhook.selector" -}}
app.kubernetes.io/name: offhook
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Ends with the labels, so that more can follow. */}}
{{- define "offhook.metadata" -}}
name: {{ include "offhook.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "offhook.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}
