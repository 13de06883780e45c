# BASE needs Python 3.14 or later, with venv, and for `train` also apt.
ARG BASE=python:3.15-slim
# `train` in place of `serve` adds what training and the other commands on tables need.
ARG REQUIREMENTS=serve

FROM ${BASE} AS build
ARG REQUIREMENTS
RUN python -m venv /opt/fraudscore
COPY requirements/${REQUIREMENTS}.txt /tmp/requirements.txt
RUN /opt/fraudscore/bin/pip install --no-cache-dir --requirement /tmp/requirements.txt
COPY . /source
RUN /opt/fraudscore/bin/pip install --no-cache-dir --no-deps /source

FROM ${BASE}
ARG REQUIREMENTS
# LightGBM, which fits the default ensemble, needs the OpenMP runtime.
RUN if [ "$REQUIREMENTS" = train ]; then \
        apt-get update && apt-get install --yes --no-install-recommends libgomp1 \
        && rm -rf /var/lib/apt/lists/*; \
    fi
COPY --from=build /opt/fraudscore /opt/fraudscore
RUN install --directory --owner 10001 --group 10001 /data
ENV PATH=/opt/fraudscore/bin:$PATH \
    FRAUDSCORE_HOST=0.0.0.0 \
    NUMBA_CACHE_DIR=/tmp/numba \
    PYTHONUNBUFFERED=1
USER 10001:10001
WORKDIR /data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=3s --start-period=20s CMD ["python", "-c", "import http.client, os, sys; c = http.client.HTTPConnection('127.0.0.1', int(os.environ.get('FRAUDSCORE_PORT') or 8000)); c.request('GET', '/readyz'); sys.exit(c.getresponse().status != 200)"]
ENTRYPOINT ["fraudscore"]
CMD ["serve"]
