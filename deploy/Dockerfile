# From the repository's root: docker build -f deploy/Dockerfile -t agent-bridge .
FROM python:3.11-slim AS build
# `documents` reads Word, Excel and PowerPoint files. Add `local` for the embedded model.
ARG EXTRAS=documents,otel,redis
WORKDIR /src
COPY LICENSE README.md constraints.txt pyproject.toml ./
COPY bridge bridge
RUN python -m venv /opt/agent-bridge \
 && /opt/agent-bridge/bin/pip install --no-cache-dir --constraint constraints.txt ".[${EXTRAS}]"

FROM python:3.11-slim
RUN useradd --uid 10001 --user-group --create-home bridge
COPY --from=build /opt/agent-bridge /opt/agent-bridge
ENV PATH=/opt/agent-bridge/bin:$PATH BRIDGE_CONFIG=/etc/agent-bridge/agents.yaml
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
WORKDIR /home/bridge
EXPOSE 8080 9464
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s \
  CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8080); c.request('GET', '/ready'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["agent-bridge"]
CMD ["serve", "--host", "0.0.0.0"]
