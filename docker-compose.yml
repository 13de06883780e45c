x-confined: &confined
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  fraudscore:
    <<: *confined
    build: .
    ports: ["127.0.0.1:8000:8000"]
    environment:
      FRAUDSCORE_MODELS: /models
      FRAUDSCORE_DATABASE: sqlite:////data/decisions.db
      # From your shell or a .env file. Each is off while it is empty.
      FRAUDSCORE_API_KEY: ${FRAUDSCORE_API_KEY:-}
      FRAUDSCORE_ADMIN_TOKEN: ${FRAUDSCORE_ADMIN_TOKEN:-}
      FRAUDSCORE_REVIEW_TOKEN: ${FRAUDSCORE_REVIEW_TOKEN:-}
    # The directory, not a file in it: a mounted file would not follow a rename on the host.
    volumes: ["./models:/models", "log:/data"]
    depends_on:
      store-access:
        condition: service_completed_successfully
    restart: unless-stopped
    stop_grace_period: 30s

  # Runs once. You keep ./models, and the service's group may write there too.
  store-access:
    <<: *confined
    build: .
    user: "0"
    cap_add: [CHOWN, FOWNER]
    network_mode: none
    entrypoint: [sh, -c, "chgrp 10001 /models && chmod g+rwx /models"]
    volumes: ["./models:/models"]

  # To train, and for the log in the volume: docker compose run --rm -T tools export > traffic.csv
  tools:
    <<: *confined
    build:
      context: .
      args: {REQUIREMENTS: train}
    profiles: [tools]
    network_mode: none
    environment:
      FRAUDSCORE_MODELS: /models
      FRAUDSCORE_DATABASE: sqlite:////data/decisions.db
    volumes: ["./models:/models", "log:/data"]
    depends_on:
      store-access:
        condition: service_completed_successfully

volumes:
  log:
