# A demonstration: a coordinator, five agents, and a simulated sensor that streams into each.
# For a fleet of your own, `meshfit deploy compose` writes a file like this one.
#
#   docker-compose up -d
#   TOKEN=$(docker-compose exec -T sensors cat /var/lib/meshfit-secrets/token)
#   curl -H "Authorization: Bearer $TOKEN" http://127.0.0.1:7400/v1/status
#
# The fleet starts with no model, and makes a better one whenever its rows have doubled. With
# MESHFIT_FLEET=admm.json, it learns features that were written by hand.

x-container: &container
  image: ${MESHFIT_IMAGE:-meshfit}
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # The name of a stopped container is no outside resolver's business, and asking one is slow.
  dns: [127.0.0.1]

x-running: &running
  <<: *container
  pull_policy: never
  restart: unless-stopped
  depends_on:
    handout: {condition: service_completed_successfully}

x-fleet: &fleet ./conf/container/${MESHFIT_FLEET:-fleet.json}:/etc/meshfit/fleet.json:ro
x-secrets: &secrets secrets:/var/lib/meshfit-secrets:ro

x-health: &health
  test: [CMD, meshfit, ping, --url, "http://127.0.0.1:7402"]
  interval: 5s
  timeout: 5s
  retries: 6

services:
  # Makes the certificates and tokens on the first start, and leaves them alone after that.
  keygen:
    <<: *container
    build:
      context: .
      args:
        BASE: ${MESHFIT_BASE:-debian:bookworm-slim}
    command: meshfit keygen -c /etc/meshfit/fleet.json
    volumes: [*fleet, "secrets:/var/lib/meshfit-secrets"]
    network_mode: none

  # Gives each daemon its own credentials, and no others. New volumes are root's.
  handout:
    <<: *container
    pull_policy: never
    depends_on:
      keygen: {condition: service_completed_successfully}
    user: "0"
    cap_add: [DAC_READ_SEARCH]
    command:
      - sh
      - -ec
      - for to in /to/*; do name=$${to##*/}.credentials; cat /var/lib/meshfit-secrets/hosts/$$name > $$to/$$name; done
    volumes:
      - *secrets
      - coordinator-keys:/to/coordinator
      - a0-keys:/to/agent-a0
      - a1-keys:/to/agent-a1
      - a2-keys:/to/agent-a2
      - a3-keys:/to/agent-a3
      - a4-keys:/to/agent-a4
    network_mode: none

  coordinator:
    <<: *running
    command: meshfitd coordinator -c /etc/meshfit/fleet.json --state /var/lib/meshfit
    volumes: [*fleet, "coordinator-keys:/var/lib/meshfit-secrets/hosts:ro", "coordinator:/var/lib/meshfit"]
    ports: ["127.0.0.1:${MESHFIT_PORT:-7400}:7400"]
    healthcheck:
      <<: *health
      test: [CMD, meshfit, ping, --url, "http://127.0.0.1:7400"]

  a0:
    <<: *running
    command: meshfitd agent -c /etc/meshfit/fleet.json --state /var/lib/meshfit --id a0
    volumes: [*fleet, "a0-keys:/var/lib/meshfit-secrets/hosts:ro", "a0:/var/lib/meshfit"]
    ports: ["127.0.0.1:${MESHFIT_AGENT_PORT:-7402}:7402"]
    healthcheck: *health

  a1:
    <<: *running
    command: meshfitd agent -c /etc/meshfit/fleet.json --state /var/lib/meshfit --id a1
    volumes: [*fleet, "a1-keys:/var/lib/meshfit-secrets/hosts:ro", "a1:/var/lib/meshfit"]
    healthcheck: *health

  a2:
    <<: *running
    command: meshfitd agent -c /etc/meshfit/fleet.json --state /var/lib/meshfit --id a2
    volumes: [*fleet, "a2-keys:/var/lib/meshfit-secrets/hosts:ro", "a2:/var/lib/meshfit"]
    healthcheck: *health

  a3:
    <<: *running
    command: meshfitd agent -c /etc/meshfit/fleet.json --state /var/lib/meshfit --id a3
    volumes: [*fleet, "a3-keys:/var/lib/meshfit-secrets/hosts:ro", "a3:/var/lib/meshfit"]
    healthcheck: *health

  a4:
    <<: *running
    command: meshfitd agent -c /etc/meshfit/fleet.json --state /var/lib/meshfit --id a4
    volumes: [*fleet, "a4-keys:/var/lib/meshfit-secrets/hosts:ro", "a4:/var/lib/meshfit"]
    healthcheck: *health

  # Stands for the fleet's owner, and so has all the secrets.
  sensors:
    <<: *running
    command: meshfit simulate -c /etc/meshfit/fleet.json --rate 20 --forever
    volumes: [*fleet, *secrets]

volumes:
  secrets:
  coordinator:
  a0:
  a1:
  a2:
  a3:
  a4:
  coordinator-keys:
  a0-keys:
  a1-keys:
  a2-keys:
  a3-keys:
  a4-keys:
