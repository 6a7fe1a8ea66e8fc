{{- define "offhook.rules" -}}
rules:
  - host: {{ quote .root.Values.host }}
    http:
      paths:
        {{- range .paths }}
        - path: {{ quote .path }}
          pathType: {{ .pathType }}
          backend:
            service:
              name: {{ include "offhook.name" $.root }}
              port:
                name: http
        {{- end }}
{{- end }}

{{- with .Values.ingress }}
{{- if .enabled }}
{{- $carriers := list }}
{{- range list "/twilio" "/telnyx" "/plivo" "/asterisk" }}
{{- $carriers = append $carriers (dict "path" . "pathType" "Prefix") }}
{{- end }}
{{- $isNginx := contains "nginx" .className }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "offhook.metadata" $ | nindent 2 }}
  {{- with .annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  tls:
    - hosts: [{{ quote $.Values.host }}]
      {{- with .tlsSecretName }}
      secretName: {{ quote . }}
      {{- end }}
  {{- include "offhook.rules" (dict "root" $ "paths" (ternary .paths (concat $carriers .paths) $isNginx)) | nindent 2 }}
{{- if $isNginx }}
---
# A killed gateway still accepts connections for a moment, just when Twilio asks where its calls should go.
# Webhooks are safe to send again, and other POSTs are not, so they have an Ingress of their own.
{{- $annotations := dict "nginx.ingress.kubernetes.io/proxy-next-upstream" "error timeout non_idempotent" }}
{{- range $name, $value := .annotations }}
{{- if hasPrefix "nginx." $name }}
{{- $annotations = merge $annotations (dict $name $value) }}
{{- end }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ include "offhook.name" $ }}-twilio
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "offhook.selector" $ | nindent 4 }}
  annotations:
    {{- toYaml $annotations | nindent 4 }}
spec:
  ingressClassName: {{ quote .className }}
  {{- include "offhook.rules" (dict "root" $ "paths" $carriers) | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}
