# docker compose -f deploy/docker/compose.yml up
# The API is at 127.0.0.1:18181, and the dashboard at 127.0.0.1:3000.
name: snapserve

services:
  snapserve:
    build:
      context: ../..
      dockerfile: deploy/docker/Dockerfile
    image: snapserve
    environment:
      SNAPSERVE_MODELS: ${SNAPSERVE_MODELS:-ibm-granite/granite-4.0-350m:Q8_0}
      # In a container the server cannot tell that it is published on loopback alone.
      SNAPSERVE_ALLOWED_HOSTS: snapserve
      SNAPSERVE_PUBLIC_METRICS: "true"
      SNAPSERVE_DRAIN_TIMEOUT: "30"
      SNAPSERVE_API_KEY:
      SNAPSERVE_ADMIN_KEY:
      HF_TOKEN:
    ports: ["127.0.0.1:18181:18181"]
    volumes: [models:/data]
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: [no-new-privileges:true]
    stop_grace_period: 45s
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../monitoring/alerts.yml:/etc/prometheus/alerts.yml:ro
      - series:/prometheus
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      PROMETHEUS_URL: http://prometheus:9090
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ../monitoring/grafana/provisioning:/etc/grafana/provisioning:ro
      - ../monitoring/grafana/dashboards:/etc/grafana/dashboards:ro
    restart: unless-stopped

volumes:
  models:
  series:
