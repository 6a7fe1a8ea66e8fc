{{- $owned := dict "public-url" "host" "drain-seconds" "drainSeconds" "redis-url" "the Secret" "host" "the image" "port" "the image" }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "offhook.metadata" . | nindent 2 }}
data:
  {{- /* A JSON string, number or list is also TOML. toToml would write 600 as 600.0. */}}
  offhook.toml: |
    public-url = "https://{{ required "Set host to the name that Twilio will reach." .Values.host }}"
    drain-seconds = {{ int .Values.drainSeconds }}
    {{- range $name, $value := .Values.settings }}
    {{- with get $owned (kebabcase $name) }}
    {{- fail (printf "Leave out settings.%s, which comes from %s." $name .) }}
    {{- end }}
    {{ $name }} = {{ toJson $value }}
    {{- end }}
  {{- with .Values.files }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
