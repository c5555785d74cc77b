# From the top of the checkout: docker build --file deploy/Dockerfile --tag iihum .
# The two secrets are optional. They point pip at another index, and stay out of the image.
FROM python:3.11-slim-bookworm AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore

# Bytecode is not tied to the files' times, which a layer may round.
COPY deploy/image/requirements.txt /src/requirements.txt
RUN --mount=type=secret,id=pip.conf,target=/etc/pip.conf --mount=type=secret,id=ca.pem \
    python -m venv --without-pip /opt/iihum \
    && pip --python /opt/iihum/bin/python install --no-deps --no-compile --only-binary :all: \
        --requirement /src/requirements.txt \
    && cd /opt/iihum/lib/python3*/site-packages \
    && find numba numpy pyarrow -type d -name tests -prune -exec rm -r {} + \
    && rm -r pyarrow/include pyarrow/*flight* \
    && python -m compileall -q -j 0 --invalidation-mode unchecked-hash .

COPY . /src
RUN --mount=type=secret,id=pip.conf,target=/etc/pip.conf --mount=type=secret,id=ca.pem \
    pip --python /opt/iihum/bin/python install --no-deps --no-compile /src \
    && pip --python /opt/iihum/bin/python check \
    && install -m 755 /src/deploy/image/iihum /src/deploy/image/kernels.py /opt/iihum/bin \
    && python -m compileall -q -f --invalidation-mode unchecked-hash \
        /opt/iihum/bin/kernels.py /opt/iihum/lib/python3*/site-packages/miner /opt/iihum/lib/python3*/site-packages/worker \
    && /opt/iihum/bin/python /src/deploy/image/kernels.py

FROM python:3.11-slim-bookworm
COPY --from=build /opt/iihum /opt/iihum
ENV PATH=/opt/iihum/bin:$PATH IIHUM_METRICS_HOST=0.0.0.0
USER 65532:65532
VOLUME /tmp
EXPOSE 8080 9464
ENTRYPOINT ["iihum"]
CMD ["run"]
