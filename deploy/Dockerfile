# One image for every party. Build it from the top of the checkout: docker build -f deploy/Dockerfile -t fedwear .

# A Debian image with Python 3.11 or later. Without a package mirror it must hold nginx and libgomp1 already.
ARG BASE_IMAGE=python:3.11-slim-bookworm

FROM ${BASE_IMAGE} AS dependencies
# Options that tell pip where packages are, such as "--index-url URL" or "--no-index --find-links /wheels".
ARG PACKAGE_SOURCE=""
# Empty, or "torch" to add the extra that the neural networks need.
ARG EXTRA=""
ENV PATH=/opt/fedwear/bin:$PATH PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
COPY deploy/wheels /wheels
# The CPU build of torch is a tenth of the size of the default one.
RUN python3 -m venv /opt/fedwear \
 && if [ "$EXTRA" = torch ]; then \
      pip install ${PACKAGE_SOURCE:---index-url https://download.pytorch.org/whl/cpu} torch torchvision; \
    fi
COPY pyproject.toml /source/
RUN python3 -c "import sys, tomllib; project = tomllib.load(sys.stdin.buffer)['project']; \
extra = project['optional-dependencies']['$EXTRA'] if '$EXTRA' else []; \
print(*project['dependencies'], *extra, sep='\n')" < /source/pyproject.toml > /requirements.txt \
 && pip install ${PACKAGE_SOURCE} --requirement /requirements.txt

FROM dependencies AS package
ARG PACKAGE_SOURCE=""
COPY README.md LICENSE /source/
COPY common /source/common
COPY client /source/client
COPY server /source/server
COPY cli /source/cli
RUN pip install ${PACKAGE_SOURCE} --no-deps --prefix /package /source

FROM ${BASE_IMAGE}
RUN if ! command -v nginx; then \
      apt-get update && apt-get install --yes --no-install-recommends nginx-light libgomp1 && rm -r /var/lib/apt/lists; \
    fi \
 && useradd --uid 10001 --home-dir /state fedwear \
 && install -d -m 700 -o fedwear -g fedwear /state /data
COPY --from=dependencies /opt/fedwear /opt/fedwear
COPY --from=package /package /opt/fedwear
ENV PATH=/opt/fedwear/bin:$PATH PYTHONUNBUFFERED=1 \
    FEDWEAR_SERVER_STATE=/state FEDWEAR_SITE_STATE=/state FEDWEAR_CACHE=/state/cache
USER 10001
WORKDIR /state
ENTRYPOINT ["fedwear"]
CMD ["--help"]
