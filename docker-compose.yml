# The demo federation: a server, and a container for each language. The run is written to the volume `server`.
# For a GPU: docker compose -f docker-compose.yml -f docker-compose.gpu.yml up

x-fedmt: &fedmt
  build: .
  pull_policy: build
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-service: &service
  <<: *fedmt
  restart: on-failure
  stop_grace_period: 2m
  depends_on:
    setup: {condition: service_completed_successfully}

x-site: &site
  <<: *service
  command: [deploy, join, /site, --state, /state]
  healthcheck:
    test: [CMD, fedmt, deploy, status, /site, --state, /state]
    interval: 30s
    start_period: 2m

services:
  # On the first start, generates the keys and writes each service's directory to its volume.
  setup:
    <<: *fedmt
    command: [deploy, create, demo, strategy.rule=stateful-steps, strategy.rounds=100, budget.batches=4000, --out, /federation, --host, server, --once]
    network_mode: none
    volumes:
      - server:/federation/server
      - target:/federation/sites/target
      - sibling:/federation/sites/sibling
      - cousin:/federation/sites/cousin
      - unrelated:/federation/sites/unrelated
      - misaligned:/federation/sites/misaligned

  server:
    <<: *service
    command: [deploy, serve, /server]
    volumes: ["server:/server"]
    healthcheck:
      test: [CMD, fedmt, deploy, status, /server]
      interval: 30s
      start_period: 2m

  target: {<<: *site, volumes: ["target:/site:ro"]}
  sibling: {<<: *site, volumes: ["sibling:/site:ro"]}
  cousin: {<<: *site, volumes: ["cousin:/site:ro"]}
  unrelated: {<<: *site, volumes: ["unrelated:/site:ro"]}
  misaligned: {<<: *site, volumes: ["misaligned:/site:ro"]}

volumes:
  server:
  target:
  sibling:
  cousin:
  unrelated:
  misaligned:
