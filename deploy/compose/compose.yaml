# Offhook, Redis and Caddy for TLS, on one machine. See docs/deployment.md.
name: offhook

services:
  gateway:
    image: offhook:cpu
    pull_policy: build
    build:
      context: ../..
      dockerfile: deploy/Dockerfile
      target: cpu
    env_file: .env
    environment:
      OFFHOOK_PUBLIC_URL: https://${DOMAIN:?Set DOMAIN in .env}
      OFFHOOK_DRAIN_SECONDS: ${OFFHOOK_DRAIN_SECONDS:-600}
      OFFHOOK_API_KEY: ${OFFHOOK_API_KEY:?Set OFFHOOK_API_KEY in .env}
      OFFHOOK_REDIS_URL: redis://:${REDIS_PASSWORD:?Set REDIS_PASSWORD in .env}@redis:6379
    volumes:
      - cache:/cache
      - data:/data
      - ./config:/etc/offhook:ro
    read_only: true
    tmpfs:
      - /tmp:exec
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    networks: [default, store]
    # Compose stops a service before those that it depends on, and draining calls need both of these.
    depends_on:
      proxy:
        condition: service_started
      redis:
        condition: service_healthy
    # The drain, and then 30 s to hand calls over and to write their records.
    stop_grace_period: ${OFFHOOK_DRAIN_SECONDS:-600}s30s
    restart: unless-stopped

  redis:
    image: redis:7.2-alpine
    command: [redis-server, /etc/redis.conf]
    configs:
      - source: redis
        target: /etc/redis.conf
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD}
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 5s
      start_period: 60s
    volumes:
      - redis:/data
    networks: [store]
    restart: unless-stopped

  proxy:
    image: caddy:2.11-alpine
    environment:
      DOMAIN: ${DOMAIN}
    ports:
      - "80:80"
      - "443:443"
    volumes:
      - ./Caddyfile:/etc/caddy/Caddyfile:ro
      - certificates:/data
    restart: unless-stopped

configs:
  # Snapshots are off, because one would keep an erased call for up to an hour.
  redis:
    content: |
      requirepass "${REDIS_PASSWORD}"
      appendonly yes
      save ""
      maxmemory-policy noeviction

networks:
  store:
    internal: true

volumes:
  cache:
  certificates:
  data:
  redis:
