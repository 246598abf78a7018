# A demo on loopback: PostgreSQL, Odoo 19 with demo data, and the service.
#
#   export MCP_TOKEN=$(openssl rand -hex 32) && docker compose up --wait
#
# Your .env may name your real Odoo, so this file has no env_file and reads no ODOO_ variable.
name: odoo-mcp-demo

x-token: &token "${MCP_TOKEN:?make one with export MCP_TOKEN=$$(openssl rand -hex 32)}"

services:
  db:
    image: postgres:17
    # It needs no password, since the only way in is a socket that it shares with Odoo alone.
    network_mode: none
    environment:
      POSTGRES_USER: odoo
      POSTGRES_HOST_AUTH_METHOD: trust
    volumes:
      - db-data:/var/lib/postgresql/data
      - db-socket:/var/run/postgresql
    healthcheck:
      # Over TCP, because on the first start a temporary server answers on the socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, odoo]
      interval: 5s
      start_period: 1m

  odoo:
    image: odoo:19
    entrypoint: [bash, /start-odoo]
    init: true
    depends_on:
      db: {condition: service_healthy}
    environment:
      PGHOST: /var/run/postgresql
      PGUSER: odoo
      PGDATABASE: demo
      ODOO_HTTP_INTERFACE: 0.0.0.0
      DEMO_MODULES: contacts,crm,sale_management,account,stock
      DEMO_PASSWORD: *token
    ports:
      - 127.0.0.1:${DEMO_ODOO_PORT:-8069}:8069
    volumes:
      - ./docker/start-odoo:/start-odoo:ro
      - odoo-data:/var/lib/odoo
      - db-socket:/var/run/postgresql
    healthcheck:
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:8069/web/health"]
      interval: 5s
      start_period: 20m # The first start installs the modules.

  mcp:
    build: .
    depends_on:
      odoo: {condition: service_healthy}
    environment:
      ODOO_URL: http://odoo:8069
      ODOO_DB: demo
      ODOO_USER: admin
      ODOO_PASSWORD: *token
      MCP_TOKEN: *token
    ports:
      - 127.0.0.1:${MCP_PORT:-8080}:8080
    volumes:
      - mcp-data:/data
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 250s # The longest shutdown: twice ODOO_TIMEOUT, and a little.

volumes:
  db-data:
  db-socket:
  odoo-data:
  mcp-data:
