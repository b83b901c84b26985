# The server and its Postgres; with `--profile agent`, also an agent for this host. See docs/deploy.md.
name: gpufleet

x-build: &build
  context: ..
  dockerfile: docker/Dockerfile
  # Each is taken from the environment if it is set there.
  args: [BASE_IMAGE, CERTIFICATES_IMAGE, RUST_IMAGE, BINARIES]

x-confined: &confined
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: gpufleet
      POSTGRES_PASSWORD: &password ${POSTGRES_PASSWORD:?put one in docker/.env, such as the output of openssl rand -hex 32}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, since the image's first start runs a passing server on the socket alone.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=gpufleet]
      interval: 5s
      start_period: 60s

  server:
    <<: *confined
    image: gpufleet-server:0.1.0
    build: {<<: *build, target: server}
    depends_on:
      postgres: {condition: service_healthy}
    environment:
      DATABASE_URL: postgres://gpufleet@postgres/gpufleet
      # Outside the URL it needs no escaping.
      PGPASSWORD: *password
      GPUFLEET_ADMIN_TOKEN: ${GPUFLEET_ADMIN_TOKEN:?put one in docker/.env, such as the output of openssl rand -hex 32}
      GPUFLEET_RETIRE_AFTER:
    ports: ["${GPUFLEET_PUBLISH:-8750}:8750"]
    # Requests in flight get ten seconds.
    stop_grace_period: 15s
    healthcheck:
      # The image has no curl. This needs both the server and Postgres.
      test: [CMD, gpufleet, token, list, --retries=0]
      interval: 10s
      start_period: 60s

  agent:
    <<: *confined
    profiles: [agent]
    image: gpufleet-agent:0.1.0
    build: {<<: *build, target: agent}
    depends_on:
      server: {condition: service_healthy}
    environment:
      GPUFLEET_SERVER: http://server:8750
      GPUFLEET_TOKEN:
      GPUFLEET_ID:
      GPUFLEET_LABEL:
    volumes: ["agent:/var/lib/gpufleet-agent"]
    tmpfs: [/tmp]

volumes:
  postgres:
  agent:
