apiVersion: v2
name: offhook
description: A self-hosted voice gateway for phone calls
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
