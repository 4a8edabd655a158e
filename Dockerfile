# Any image with Python 3.11 or newer as `python`, and its venv module.
ARG BASE=docker.io/library/python:3.11-slim-bookworm

FROM ${BASE} AS build
WORKDIR /source
COPY . .
# The environment gets no pip of its own, which keeps an installer out of what is shipped.
RUN python -m venv /opt/installer \
    && python -m venv --without-pip /opt/poolwatch \
    && /opt/installer/bin/pip install --no-cache-dir --constraint requirements.lock uv \
    && /opt/installer/bin/uv pip install --no-cache --system-certs --compile-bytecode --python /opt/poolwatch \
        --constraint requirements.lock --build-constraints requirements.lock ".[demo,postgres]"

FROM ${BASE}
COPY --from=build /opt/poolwatch /opt/poolwatch
ENV PATH=/opt/poolwatch/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    POOLWATCH_LISTEN_ADDRESS=:10480
# This is nobody, by number so that Kubernetes can tell that it is not root.
USER 65534:65534
EXPOSE 10480
# Any reaction will do: a refused login, or a TLS listener hanging up, also shows that the endpoint runs.
HEALTHCHECK --interval=15s --timeout=10s --start-period=15s CMD ["python", "-I", "-S", "-c", "\
import os, socket; \
host, _, port = os.environ['POOLWATCH_LISTEN_ADDRESS'].rpartition(':'); \
endpoint = socket.create_connection((host.strip('[]') or '127.0.0.1', port), timeout=5); \
endpoint.sendall(b'GET /-/healthy HTTP/1.0\\r\\n\\r\\n'); \
endpoint.recv(4096)"]
ENTRYPOINT ["poolwatch"]
CMD ["serve"]
