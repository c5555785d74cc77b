# A whole demo on one machine: docker compose --file deploy/compose.yaml up --build
name: iihum

x-iihum: &iihum
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  depends_on:
    kafka:
      condition: service_healthy
  init: true
  read_only: true
  tmpfs: ["/tmp:mode=1777"]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

services:
  kafka:
    image: apache/kafka:4.1.1
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: OUTSIDE://:9092,INSIDE://:19092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: OUTSIDE://127.0.0.1:9092,INSIDE://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: OUTSIDE:PLAINTEXT,INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      # The defaults ask for three brokers, and on one every commit would hang.
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      # The feeder never ends, so the input is kept to about a gigabyte.
      KAFKA_LOG_RETENTION_BYTES: "1000000000"
      KAFKA_LOG_SEGMENT_BYTES: "100000000"
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-cluster.sh, cluster-id, --bootstrap-server, "kafka:19092"]
      interval: 15s
      timeout: 30s
      start_period: 2m
    restart: unless-stopped

  worker:
    <<: *iihum
    deploy:
      replicas: 2 # a leader and a standby
    mem_limit: 1g
    stop_grace_period: 30s
    volumes: ["./compose/iihum.toml:/etc/iihum.toml:ro"]
    environment: &configured
      IIHUM_BROKERS: kafka:19092
      IIHUM_CONFIG: /etc/iihum.toml
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:9464/readyz')"]
      interval: 10s
      start_period: 1m

  serve: &serve
    <<: *iihum
    # No token, since only this machine and these containers can reach the port.
    command: [serve, --host, 0.0.0.0, --no-auth]
    ports: ["127.0.0.1:8080:8080"]
    mem_limit: 1g
    environment:
      IIHUM_BROKERS: kafka:19092
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:8080/readyz')"]
      interval: 10s
      start_period: 1m

  feeder:
    <<: *iihum
    command: [produce, --demo-shop, --rate, "500"]
    environment:
      IIHUM_BROKERS: kafka:19092

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./compose/prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ./monitoring/alerts.yaml:/etc/prometheus/alerts.yaml:ro
      - prometheus:/prometheus
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.1
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./compose/grafana-datasources.yaml:/etc/grafana/provisioning/datasources/iihum.yaml:ro
      - ./compose/grafana-dashboards.yaml:/etc/grafana/provisioning/dashboards/iihum.yaml:ro
      - ./monitoring/dashboard.json:/etc/grafana/dashboards/iihum.json:ro
    environment:
      # Anyone on this machine may look, and no one can log in.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/iihum.json
    restart: unless-stopped

  # With --profile database: order lines from PostgreSQL, through Debezium, into a second group.
  postgres:
    profiles: [database]
    image: postgres:15
    command: [postgres, -c, wal_level=logical]
    volumes:
      - ./compose/shop.sql:/docker-entrypoint-initdb.d/shop.sql:ro
      - postgres:/var/lib/postgresql/data
    environment:
      POSTGRES_DB: shop
      POSTGRES_HOST_AUTH_METHOD: trust # its port is not published
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1] # by TCP, which opens only after shop.sql has run
      interval: 5s
      start_period: 1m
    restart: unless-stopped

  connect:
    profiles: [database]
    image: quay.io/debezium/connect:3.4
    depends_on:
      kafka: {condition: service_healthy}
      postgres: {condition: service_healthy}
    environment:
      BOOTSTRAP_SERVERS: kafka:19092
      GROUP_ID: connect
      CONFIG_STORAGE_TOPIC: connect-configs
      OFFSET_STORAGE_TOPIC: connect-offsets
      STATUS_STORAGE_TOPIC: connect-statuses
    restart: unless-stopped

  connector: # tells Kafka Connect what to read, and ends
    profiles: [database]
    image: quay.io/debezium/connect:3.4
    depends_on: [connect]
    volumes: ["./compose/connector.json:/etc/connector.json:ro"]
    entrypoint: [curl, --silent, --show-error, --fail, --retry, "60", --retry-delay, "2", --retry-all-errors]
    command:
      - --request
      - PUT
      - --header
      - "Content-Type: application/json"
      - --data
      - "@/etc/connector.json"
      - http://connect:8083/connectors/shop/config

  lines-worker:
    <<: *iihum
    profiles: [database]
    mem_limit: 1g
    volumes: ["./compose/lines.toml:/etc/iihum.toml:ro"]
    environment: *configured

  lines-serve:
    <<: *serve
    profiles: [database]
    ports: ["127.0.0.1:8081:8080"]
    environment:
      IIHUM_BROKERS: kafka:19092
      IIHUM_GROUP: lines

volumes:
  kafka:
  postgres:
  prometheus:
