# airlock-memory=1GiB
# airlock-ready=curl --fail --silent --output /dev/null http://127.0.0.1:49999/health
# airlock-ready-timeout=8m

# See docs/code-interpreter.md.
FROM template:base

# For a mirror. Left unset, pip has its defaults.
ARG PIP_INDEX_URL
ARG PIP_TRUSTED_HOST

# Into the system's Python, so that cells see what a later "pip install" adds. Under emulation, pip
# would take minutes over what uv does in seconds.
COPY requirements.txt /opt/code-interpreter/
RUN pip install --no-cache-dir --progress-bar off --disable-pip-version-check \
        "$(grep '^uv==' /opt/code-interpreter/requirements.txt)" && \
    uv pip install --system --no-deps --only-binary :all: --no-cache \
        ${PIP_INDEX_URL:+--default-index "$PIP_INDEX_URL"} \
        ${PIP_TRUSTED_HOST:+--allow-insecure-host "$PIP_TRUSTED_HOST"} \
        --requirements /opt/code-interpreter/requirements.txt

COPY --chown=user:user airlock_interpreter /opt/code-interpreter/airlock_interpreter
COPY --chmod=755 start.sh /opt/code-interpreter/
# The first run compiles the files that a start needs, and finds the fonts.
RUN packages=$(python -c 'import sysconfig; print(sysconfig.get_path("purelib"))') && \
    echo /opt/code-interpreter >"$packages/code-interpreter.pth" && \
    python -P -m airlock_interpreter --warm-only

# The first has the host guard port 49999. The others make Deno trust the sandbox's root
# certificate, and keep it from asking for updates.
ENV AIRLOCK_CODE_INTERPRETER=1 DENO_TLS_CA_STORE=system DENO_NO_UPDATE_CHECK=1
CMD ["/opt/code-interpreter/start.sh"]
