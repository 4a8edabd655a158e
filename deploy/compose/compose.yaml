# A demonstration on your own machine, not a production set-up: its one password is "demo-only".
name: poolwatch

services:
  mysql:
    image: mysql:8.4
    environment:
      MYSQL_RANDOM_ROOT_PASSWORD: "yes"
    volumes:
      - ./mysql.sql:/docker-entrypoint-initdb.d/poolwatch.sql:ro
    healthcheck:
      # Over TCP, because the server that runs the script above listens on its socket alone.
      test: [CMD, mysqladmin, ping, --host=127.0.0.1, --user=demo, --password=demo-only]
      interval: 3s
      retries: 60

  demo:
    build: ../..
    command:
      - demo
      - --incident=${INCIDENT:-metadata-lock}
      - --db=shop=mysql://demo@mysql:3306
      - --db.password-env=DEMO_PASSWORD
      - --web.config.file=/etc/poolwatch/web.yml
    environment:
      DEMO_PASSWORD: demo-only
    volumes:
      - ./web.yml:/etc/poolwatch/web.yml:ro
    ports: ["127.0.0.1:10480:10480"]
    depends_on:
      mysql: {condition: service_healthy}
    stop_grace_period: 1m
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]

  prometheus:
    image: prom/prometheus:v2.55.1
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../../alert_rules:/etc/prometheus/alert_rules:ro
    ports: ["127.0.0.1:9090:9090"]

  alertmanager:
    image: prom/alertmanager:v0.28.1
    volumes:
      - ../../alert_rules/alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro
    ports: ["127.0.0.1:9093:9093"]

  grafana:
    image: grafana/grafana:12.2.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/poolwatch/dashboards/poolwatch-overview.json
    volumes:
      - ./grafana/datasource.yml:/etc/grafana/provisioning/datasources/poolwatch.yml:ro
      - ./grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/poolwatch.yml:ro
      - ../../dashboards:/etc/poolwatch/dashboards:ro
    ports: ["127.0.0.1:3000:3000"]
