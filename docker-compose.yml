# A whole federation on one machine, on a simulated shop:
#
#   docker compose up                            # provision, start and train
#   docker compose cp coordinator:/state/model . # fetch the model
#   docker compose exec site-1-page cat service/keys.toml   # to log in at http://localhost:8001
#   docker compose exec coordinator cat page/keys.toml      # to log in at http://localhost:8440
#   docker compose down --volumes                # remove it all, keys included
#
# `fedwear compose DATASET` writes such a file for any dataset.

x-container: &container
  image: ${FEDWEAR_IMAGE:-fedwear${FEDWEAR_EXTRA:+-$FEDWEAR_EXTRA}}
  pull_policy: never
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: json-file
    options: {max-size: 10m, max-file: "3"}

x-health: &health
  interval: 10s
  timeout: 20s
  start_period: 3m

x-site: &site
  <<: *container
  command: [site, start, --foreground]
  restart: unless-stopped
  networks: [federation]
  depends_on:
    coordinator: {condition: service_healthy}
  healthcheck:
    <<: *health
    test: [CMD, fedwear, site, status, --check]

x-page: &page
  <<: *container
  command: [serve, /data, --host, 0.0.0.0, --plain]  # its port is published on loopback alone
  restart: unless-stopped
  networks: [pages]
  depends_on:
    provision: {condition: service_completed_successfully}
  healthcheck:
    <<: *health
    test: [CMD, python3, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/health')"]

services:
  # Does once what the people of a real federation do by hand. Only this container sees more than one party's files.
  provision:
    <<: *container
    build:
      context: "."
      dockerfile: deploy/Dockerfile
      args:
        BASE_IMAGE: ${FEDWEAR_BASE_IMAGE:-python:3.11-slim-bookworm}
        PACKAGE_SOURCE: ${FEDWEAR_PACKAGE_SOURCE:-}
        EXTRA: ${FEDWEAR_EXTRA:-}
    command: [provision, /federation]
    network_mode: none
    volumes:
      - coordinator:/federation/coordinator
      - proxy:/federation/coordinator/proxy
      - site-1-state:/federation/site-1/state
      - site-1-data:/federation/site-1/data
      - site-2-state:/federation/site-2/state
      - site-2-data:/federation/site-2/data
      - site-3-state:/federation/site-3/state
      - site-3-data:/federation/site-3/data
      - machine-data:/federation/machine/data

  proxy:
    <<: *container
    command: [server, proxy, /state]
    restart: unless-stopped
    networks: [federation]
    volumes: ["proxy:/state"]
    depends_on:
      provision: {condition: service_completed_successfully}
    healthcheck:
      <<: *health
      test: [CMD, python3, -c, "import socket; socket.create_connection(('127.0.0.1', 8443))"]

  # It shares the proxy's network, so that the SuperLink listens on loopback alone.
  coordinator:
    <<: *container
    command: [server, start, --foreground, --no-proxy]
    restart: unless-stopped
    network_mode: service:proxy
    volumes: ["coordinator:/state", "proxy:/state/proxy"]
    depends_on:
      proxy: {condition: service_started}
    healthcheck:
      <<: *health
      test: [CMD, fedwear, server, status, --check]

  coordinator-page:
    <<: *page
    command: [server, page, --host, 0.0.0.0, --port, "8000", --plain]
    ports: ["127.0.0.1:8440:8000"]
    volumes: ["coordinator:/state", "proxy:/state/proxy:ro"]

  # Sets the times, in UTC, at which the coordinator trains again by itself.
  schedule:
    <<: *container
    command: [server, schedule, "${FEDWEAR_SCHEDULE:-daily}"]
    network_mode: none
    volumes:
      - coordinator:/state
      - proxy:/state/proxy:ro
    depends_on:
      coordinator: {condition: service_healthy}

  site-1:
    <<: *site
    volumes: ["site-1-state:/state", "site-1-data:/data:ro"]

  site-1-page:
    <<: *page
    ports: ["127.0.0.1:8001:8000"]
    volumes: ["site-1-state:/state", "site-1-data:/data:ro"]

  site-2:
    <<: *site
    volumes: ["site-2-state:/state", "site-2-data:/data:ro"]

  site-2-page:
    <<: *page
    ports: ["127.0.0.1:8002:8000"]
    volumes: ["site-2-state:/state", "site-2-data:/data:ro"]

  site-3:
    <<: *site
    volumes: ["site-3-state:/state", "site-3-data:/data:ro"]

  site-3-page:
    <<: *page
    ports: ["127.0.0.1:8003:8000"]
    volumes: ["site-3-state:/state", "site-3-data:/data:ro"]

  # A simulated machine's MTConnect agent, and the page of a shop outside the federation that follows it.
  machine:
    <<: *container
    command: [simulate-machine, --host, 0.0.0.0]
    restart: unless-stopped
    networks: [pages]
    depends_on:
      provision: {condition: service_completed_successfully}
    healthcheck:
      <<: *health
      test: [CMD, python3, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:5000/probe')"]

  machine-page:
    <<: *page
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["machine-state:/state", "machine-data:/data"]

  train:
    <<: *container
    command: [server, run, --out, /state/model]
    network_mode: none
    volumes:
      - coordinator:/state
    depends_on:
      coordinator: {condition: service_healthy}

networks:
  federation:
    internal: true
  pages:  # Docker publishes no port of an internal network

volumes:
  coordinator:
  proxy:
  site-1-state:
  site-1-data:
  site-2-state:
  site-2-data:
  site-3-state:
  site-3-data:
  machine-state:
  machine-data:
