# A full set-up. deploy/check.sh renders the chart with this.
image: registry.example.com/offhook:0.1.0-gpu
host: voice.example.com
secretName: offhook

settings:
  llm-url: http://llm:8000/v1
  prompt: prompt.txt
  fallback-to: "+12025550100"
  dial-allow: ["+1", "pbx.example.com"]
  keep-days: 7
  record: true
files:
  prompt.txt: |
    You take bookings for a restaurant.

modelCache:
  storageClass: shared

spool:
  existingClaim: offhook-spool

autoscaling:
  enabled: true
  callsPerPod: 40

ingress:
  className: nginx
  tlsSecretName: offhook-tls
  annotations:
    cert-manager.io/cluster-issuer: letsencrypt

monitoring:
  podMonitor: true
  labels:
    release: prometheus

nodeSelector:
  nvidia.com/gpu.present: "true"
