apiVersion: v1
kind: Service
metadata:
  {{- include "offhook.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "offhook.selector" . | nindent 4 }}
  ports:
    - name: http
      port: 80
      targetPort: http
