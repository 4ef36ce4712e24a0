# docker compose up                        the console on :8000, Grafana on :3000, Prometheus on :9090
# docker compose up --scale rotorwatch=3   three replicas behind the same port
# See docs/deployment.md for details.
name: rotorwatch

x-daemon: &daemon
  restart: unless-stopped
  logging:
    driver: local  # rotates logs, unlike the default driver

services:
  redis:
    <<: *daemon
    image: redis:7.4.7-alpine
    # Reachable only from this project's containers: no port is published.
    command: >
      redis-server --protected-mode no --save "" --rdbcompression no
      --appendonly yes --appendfsync always --auto-aof-rewrite-min-size 1gb
      --maxmemory ${REDIS_MAXMEMORY:-4gb} --maxmemory-policy noeviction
    volumes:
      - redis:/data
    healthcheck:
      test: [CMD, redis-cli, -e, ping]
      interval: 5s
      start_period: 5m  # for replaying a long append-only file
    stop_grace_period: 1m

  rotorwatch:
    <<: *daemon
    build: .
    # Anonymous access ends once a token is set, and the proxy's port is published on loopback only.
    command: serve --host 0.0.0.0 --allow-anonymous
    env_file:
      - path: .env
        required: false
    environment:
      ROTORWATCH_REDIS_URL: redis://redis:6379
      ROTORWATCH_TOKEN: ${ROTORWATCH_TOKEN:-}
      ROTORWATCH_DIAGNOSE_TOKEN: ${ROTORWATCH_DIAGNOSE_TOKEN:-}
      ROTORWATCH_READ_TOKEN: ${ROTORWATCH_READ_TOKEN:-}
    init: true
    cap_drop: [ALL]
    depends_on:
      redis:
        condition: service_healthy
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - >-
          from http.client import HTTPConnection; http = HTTPConnection("127.0.0.1:8000");
          http.request("GET", "/readyz"); raise SystemExit(http.getresponse().status != 200)
      interval: 10s
      timeout: 5s
      start_period: 2m  # a new container compiles its kernels
    # Shutdown timeouts: 20 s for requests, 10 s for the last stream batch and 20 s for the trainer.
    stop_grace_period: 1m

  # Only one container can bind a host port, so the proxy publishes it for all replicas.
  proxy:
    <<: *daemon
    image: haproxy:3.2.23-alpine
    volumes:
      - ./deploy/haproxy.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro
    ports:
      - 127.0.0.1:8000:8000
    depends_on: [rotorwatch]

  # Simulated machines. Disable them with --scale replayer=0.
  replayer:
    <<: *daemon
    build: .
    command: demo --url http://proxy:8000
    environment:
      ROTORWATCH_URL: http://proxy:8000
      ROTORWATCH_TOKEN: ${ROTORWATCH_TOKEN:-}
    init: true
    cap_drop: [ALL]
    depends_on:
      proxy:
        condition: service_started
      rotorwatch:
        condition: service_healthy

  prometheus:
    <<: *daemon
    image: prom/prometheus:v3.5.0
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    configs:
      - source: read-token
        target: /rotorwatch-token
    ports:
      - 127.0.0.1:9090:9090

  grafana:
    <<: *daemon
    image: grafana/grafana:12.3.1
    environment:
      # Anonymous users have read-only access. Editing requires the admin account.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_ADMIN_PASSWORD:-admin}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/rotorwatch.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
    volumes:
      - ./deploy/grafana/datasource.yml:/etc/grafana/provisioning/datasources/rotorwatch.yml:ro
      - ./deploy/grafana/provider.yml:/etc/grafana/provisioning/dashboards/rotorwatch.yml:ro
      - ./deploy/grafana/dashboard.json:/etc/grafana/dashboards/rotorwatch.json:ro
      - grafana:/var/lib/grafana
    ports:
      - 127.0.0.1:3000:3000
    depends_on: [prometheus]

configs:
  read-token:
    content: ${ROTORWATCH_READ_TOKEN:-${ROTORWATCH_TOKEN:-none}}

volumes:
  redis:
  prometheus:
  grafana:
