# PostgreSQL, two gateways and two workers. See docs/install.md.
name: operator-replicas

x-operator: &operator
  image: localhost/operator
  restart: unless-stopped
  stop_grace_period: 20s
  mem_limit: 2g
  pids_limit: 1024
  # A core dump would hold the secrets.
  ulimits: { core: 0, nofile: 8192 }
  cap_drop: [ALL]
  security_opt: [no-new-privileges]

x-gateway: &gateway
  <<: *operator
  # Tokens, keys and other settings, which must be the same on every gateway.
  env_file: .env
  networks: [database, workers]
  depends_on:
    postgres: { condition: service_healthy }
    worker-1: { condition: service_healthy }
    worker-2: { condition: service_healthy }
  healthcheck:
    test: curl --fail --silent --noproxy '*' http://127.0.0.1:$$OPERATOR_GATEWAY_PORT/ready
    interval: 10s
    start_period: 90s

x-gateway-settings: &gateway-settings
  # This is the container's own network. The host publishes the port on loopback only.
  OPERATOR_GATEWAY_HOST: 0.0.0.0
  OPERATOR_GATEWAY_DATABASE_URL: postgres://operator:${POSTGRES_PASSWORD}@postgres/operator
  OPERATOR_WORKER_URLS: '["http://worker-1:8081", "http://worker-2:8081"]'
  WORKER_INTERNAL_TOKEN: ${WORKER_INTERNAL_TOKEN}

# A worker gets no chat, model or database secret, and its commands have no route to the database.
x-worker: &worker
  <<: *operator
  command: worker
  environment:
    OPERATOR_WORKER_HOST: 0.0.0.0
    WORKER_INTERNAL_TOKEN: ${WORKER_INTERNAL_TOKEN:?set it in .env}
  networks: [workers]
  healthcheck:
    test: curl --fail --silent --noproxy '*' http://127.0.0.1:8081/health
    interval: 5s

services:
  postgres:
    image: docker.io/library/postgres:17
    environment:
      POSTGRES_USER: operator
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    networks: [database]
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # While it creates the database, the image runs a server that has only a Unix socket.
      test: pg_isready --host 127.0.0.1 --username operator
      interval: 5s
      start_period: 60s
    restart: unless-stopped

  gateway-1:
    <<: *gateway
    build: { dockerfile: Containerfile }
    hostname: gateway-1
    environment: { <<: *gateway-settings, OPERATOR_GATEWAY_PORT: 18790 }
    ports: ["127.0.0.1:18790:18790"]
    volumes: ["gateway-1:/var/lib/operator"]

  gateway-2:
    <<: *gateway
    hostname: gateway-2
    environment: { <<: *gateway-settings, OPERATOR_GATEWAY_PORT: 18792 }
    ports: ["127.0.0.1:18792:18792"]
    volumes: ["gateway-2:/var/lib/operator"]

  worker-1:
    <<: *worker
    volumes: ["worker-1:/var/lib/operator"]

  worker-2:
    <<: *worker
    volumes: ["worker-2:/var/lib/operator"]

networks:
  database: { internal: true }
  workers:

volumes:
  postgres:
  gateway-1:
  gateway-2:
  worker-1:
  worker-2:
