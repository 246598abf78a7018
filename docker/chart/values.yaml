image:
  repository: "" # Required: the repository that you pushed the image to.
  tag: "" # The chart's appVersion, if empty.
  pullSecrets: [] # Such as [{name: my-registry}].

# Environment variables that are not secret. ODOO_URL is required.
settings: {}
#  ODOO_URL: http://odoo:8069
#  ODOO_USER: mcp@example.com
#  MCP_PUBLIC_URL: https://mcp.example.com
#  FORWARDED_ALLOW_IPS: 10.42.0.0/16  # The ingress controller's addresses, so that sign-in sees each client's IP address.

# Environment variables from existing Secrets. `key` defaults to the variable's name.
secrets: {}
#  ODOO_API_KEY: {name: odoo-mcp}
#  MCP_TOKEN: {name: odoo-mcp}
#  MCP_SECRET_KEY: {name: odoo-mcp}
#  MCP_REDIS_URL: {name: redis, key: url}

# The text of the policy file: --set-file policy=policy.toml
policy: ""

# More than one replica, or autoscaling, needs MCP_REDIS_URL and MCP_SECRET_KEY in `secrets`.
replicas: 1
autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 6
  cpuPercent: 70

# The volume that stores the state when MCP_REDIS_URL is not set. The quota on files is 8 GiB an hour.
storage:
  size: 20Gi
  className: "" # The cluster's default, if empty.

resources:
  requests: {cpu: 500m, memory: 256Mi}
  limits: {memory: 1Gi}

# The host comes from MCP_PUBLIC_URL. The annotations are for ingress-nginx; replace them for another controller.
ingress:
  enabled: false
  className: ""
  tlsSecret: ""
  annotations:
    nginx.ingress.kubernetes.io/proxy-body-size: 64m # The maximum upload size.
    nginx.ingress.kubernetes.io/proxy-buffering: "off" # Progress and /sse are streams.
    nginx.ingress.kubernetes.io/proxy-read-timeout: "3600" # An import can send no data for a long time.
    nginx.ingress.kubernetes.io/enable-access-log: "false" # A download's path contains its secret token.
  # Added for /sse and /messages/ with several replicas: a message must reach the replica that serves its stream.
  stickyAnnotations:
    nginx.ingress.kubernetes.io/upstream-hash-by: $http_authorization

podAnnotations: {}
nodeSelector: {}
tolerations: []
