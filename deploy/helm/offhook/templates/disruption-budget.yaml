apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "offhook.metadata" . | nindent 2 }}
spec:
  maxUnavailable: {{ .Values.disruptionBudget.maxUnavailable }}
  # Else a pod that cannot start would hold up its machine's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "offhook.selector" . | nindent 6 }}
