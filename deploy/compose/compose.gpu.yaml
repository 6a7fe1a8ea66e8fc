# docker compose -f compose.yaml -f compose.gpu.yaml up -d
services:
  gateway:
    image: offhook:gpu
    build:
      target: gpu
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]
