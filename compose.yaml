# One gateway on SQLite. See docs/install.md.
name: operator

services:
  gateway:
    build: { dockerfile: Containerfile }
    image: localhost/operator
    # Tokens, keys and other settings, for those who do not run `onboard`.
    env_file: [{ path: .env, required: false }]
    environment:
      # This is the container's own network. The host publishes the port on loopback only.
      OPERATOR_GATEWAY_HOST: 0.0.0.0
    ports: ["127.0.0.1:18790:18790"]
    volumes: ["home:/var/lib/operator"]
    healthcheck:
      test: curl --fail --silent --noproxy '*' http://127.0.0.1:18790/ready
      interval: 10s
      start_period: 90s
    restart: unless-stopped
    stop_grace_period: 20s
    mem_limit: 2g
    pids_limit: 1024
    # A core dump would hold the secrets.
    ulimits: { core: 0, nofile: 8192 }
    cap_drop: [ALL]
    security_opt: [no-new-privileges]

volumes:
  home:
