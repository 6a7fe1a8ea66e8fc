{{- if and .Values.modelCache.storageClass (not .Values.modelCache.existingClaim) }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "offhook.metadata" . | nindent 2 }}
spec:
  accessModes: [ReadWriteMany]
  storageClassName: {{ quote .Values.modelCache.storageClass }}
  resources:
    requests:
      storage: {{ .Values.modelCache.size }}
{{- end }}
