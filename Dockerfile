# Any Debian image with python3 (3.14 or later) and its venv module will do.
ARG BASE_IMAGE=python:3.14-slim

FROM ${BASE_IMAGE} AS build
WORKDIR /src
# The dependencies come first, so that a change to the code reuses their layer.
# The pins are complete. Left to resolve them, an older pip takes the newest release for a requirement with an extra.
COPY requirements/service.txt .
RUN python3 -m venv /opt/service \
    && /opt/service/bin/pip install --no-cache-dir --only-binary :all: --no-deps --require-hashes -r service.txt
COPY pyproject.toml README.md LICENSE ./
COPY app app
RUN /opt/service/bin/pip install --no-cache-dir --no-deps .

FROM ${BASE_IMAGE}
# Charts need these fonts for labels in other scripts than Latin, Greek and Cyrillic.
RUN apt-get update && apt-get install -y --no-install-recommends fonts-noto-core fonts-wqy-microhei \
    && rm -rf /var/lib/apt/lists/*
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /tmp mcp \
    && install -d -o mcp -g mcp /data
COPY --from=build /opt/service /opt/service
ENV PATH=/opt/service/bin:$PATH \
    MCP_HOST=0.0.0.0 \
    MCP_PORT=8080 \
    MCP_DATA_DIR=/data
# Or glibc keeps the memory of large files once they are done with.
ENV MALLOC_MMAP_THRESHOLD_=262144
# By number, so that Kubernetes can tell that it isn't root.
USER 10001:10001
VOLUME /data
EXPOSE 8080
# Not urllib, which would send the request to HTTP_PROXY.
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s CMD ["python3", "-c", \
    "import http.client, os; c = http.client.HTTPConnection('127.0.0.1', int(os.environ['MCP_PORT'])); \
    c.request('GET', '/health'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["odoo-mcp-service"]
CMD ["serve"]
