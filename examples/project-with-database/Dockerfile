FROM debian:12-slim
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        postgresql python3 python3-psycopg2 \
    && rm -rf /var/lib/apt/lists/*
ENV PGDATABASE=ledger PYTHONDONTWRITEBYTECODE=1
