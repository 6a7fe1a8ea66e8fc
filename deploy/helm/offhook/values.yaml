# Required: an image that you built from deploy/Dockerfile, with its tag.
image: ""
imagePullSecrets: []

# Required: the name that Twilio reaches the gateway by, over HTTPS.
host: ""

# Required: a Secret that holds OFFHOOK_API_KEY and OFFHOOK_REDIS_URL, and any of TWILIO_ACCOUNT_SID,
# TWILIO_AUTH_TOKEN, TWILIO_SIGNING_KEY, OFFHOOK_LLM_API_KEY and OFFHOOK_STT_API_KEY.
secretName: ""

# The keys of offhook.toml, such as {agent-url: "ws://agent:8081/", dial-allow: ["+1"]}.
settings: {}
# Text files to put beside it, by name: a prompt, a lexicon, or Redis's CA certificate.
files: {}
# More variables, as in a container's env.
env: []

# Without autoscaling.
replicas: 2
# For each pod: 1, or 0 with the CPU image.
gpus: 1
runtimeClassName: ""
# There is no CPU limit, because throttling is heard as gaps.
resources:
  requests:
    cpu: 2
    memory: 8Gi

# How long a pod may take to download, load and warm its models.
startSeconds: 1800
# How long a stopping pod lets its calls run before it hands them over.
drainSeconds: 600
# An update needs one spare GPU. Without one, swap these.
rollingUpdate:
  maxSurge: 1
  maxUnavailable: 0
disruptionBudget:
  maxUnavailable: 1

# With neither a claim nor a class, each new pod downloads the models again.
modelCache:
  existingClaim: ""
  # A class that offers ReadWriteMany, for a claim that all pods share.
  storageClass: ""
  size: 20Gi

# Records that Redis has yet to accept. With a ReadWriteMany claim they outlive their pod, and another pod writes them.
spool:
  existingClaim: ""

# Needs an adapter that serves offhook_calls as a custom metric.
autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 8
  # Required: about 60% of a pod's offhook_max_calls, since a new pod takes minutes.
  callsPerPod: null

ingress:
  enabled: true
  # With "nginx" in it, webhooks get a second Ingress, which resends them if a pod dies.
  className: ""
  # The certificate's Secret. Leave it empty if the controller or a load balancer has its own.
  tlsSecretName: ""
  # What is public besides the carriers' routes. /metrics is not.
  paths:
    - {path: /v1, pathType: Prefix}
    - {path: /console, pathType: Prefix}
    - {path: /, pathType: Exact}
  # These are ingress-nginx's. docs/deployment.md says what another controller must do.
  annotations:
    nginx.ingress.kubernetes.io/proxy-read-timeout: "3600"
    nginx.ingress.kubernetes.io/proxy-send-timeout: "3600"
    nginx.ingress.kubernetes.io/proxy-connect-timeout: "1"
    nginx.ingress.kubernetes.io/proxy-next-upstream: error timeout
    nginx.ingress.kubernetes.io/proxy-buffering: "off"
    # A voice's recording may have 32 MiB, and its form adds a little.
    nginx.ingress.kubernetes.io/proxy-body-size: 33m

monitoring:
  # A PodMonitor, for the Prometheus Operator.
  podMonitor: false
  # A PrometheusRule: --set-file monitoring.alerts=deploy/monitoring/alerts.yaml
  alerts: ""
  # A ConfigMap for Grafana's sidecar: --set-file monitoring.dashboard=deploy/monitoring/dashboard.json
  dashboard: ""
  # The labels that your Prometheus selects the first two by.
  labels: {}

podAnnotations: {}
nodeSelector: {}
affinity: {}
tolerations:
  - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
