# Three data sets replayed through Kafka, a worker for each, Prometheus and Grafana.
# `docker compose up`, then open http://localhost:3000. docs/deployment.md has the details.

x-idestream: &idestream
  build:
    context: .
    dockerfile: deploy/Dockerfile
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  depends_on:
    topics:
      condition: service_completed_successfully

x-replay: &replay
  <<: *idestream
  restart: on-failure:3 # a download that fails is tried again, but not without end
  environment:
    IDESTREAM_DATA: /data
  volumes:
    - ${IDESTREAM_DATA:-downloads}:/data:ro # your own copies of the data sets, if you have them
    - downloads:/home/idestream/.cache

x-worker: &worker
  <<: *idestream
  stop_grace_period: 1m # a clean stop commits a checkpoint
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz', timeout=4)"]
    interval: 10s
    timeout: 5s
    start_period: 1m

services:
  kafka:
    image: &kafka-image apache/kafka:4.1.1
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LISTENERS: INSIDE://:19092,OUTSIDE://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,OUTSIDE://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      # The replays never end, so size limits the topics. Age does not: workers resume after any pause.
      KAFKA_LOG_RETENTION_BYTES: 536870912
      KAFKA_LOG_SEGMENT_BYTES: 134217728
      KAFKA_LOG_RETENTION_MS: -1
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-cluster.sh, cluster-id, --bootstrap-server, "kafka:19092"]
      interval: 15s
      timeout: 15s
      start_period: 1m

  # Before any worker starts, since a replay may first have to download its data.
  topics:
    image: *kafka-image
    depends_on:
      kafka:
        condition: service_healthy
    command:
      - bash
      - -ec
      - |
        for topic in kdd99 covertype power; do
          /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:19092 --create --if-not-exists --topic $$topic
        done

  replay-kdd99:
    <<: *replay
    command: produce kdd99 --loop --rate 1000 --bootstrap-servers kafka:19092 --topic kdd99
  replay-covertype:
    <<: *replay
    command: produce covertype --loop --rate 1000 --bootstrap-servers kafka:19092 --topic covertype
  replay-power:
    <<: *replay
    command: produce power --loop --rate 2000 --format arrow --bootstrap-servers kafka:19092 --topic power

  worker-kdd99:
    <<: *worker
    ports: ["127.0.0.1:8001:8000"]
    command: >-
      consume --bootstrap-servers kafka:19092 --topic kdd99 --group kdd99-clusters
      --model ide --model birch --model som --host 0.0.0.0 --port 8000
  worker-covertype:
    <<: *worker
    ports: ["127.0.0.1:8002:8000"]
    command: >-
      consume --bootstrap-servers kafka:19092 --topic covertype --group covertype-clusters
      --host 0.0.0.0 --port 8000
  worker-power:
    <<: *worker
    ports: ["127.0.0.1:8003:8000"]
    command: >-
      consume --bootstrap-servers kafka:19092 --topic power --group power-clusters
      --host 0.0.0.0 --port 8000

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]
      interval: 10s

  grafana:
    image: grafana/grafana:12.3.1
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    depends_on:
      prometheus:
        condition: service_healthy
    environment:
      # There is no admin and so no password. Anyone on this machine may look, and nobody may edit.
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/clusters.json
    volumes:
      - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]
      interval: 10s
      start_period: 1m

volumes:
  downloads:
  grafana:
  kafka:
  prometheus:
