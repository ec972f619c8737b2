# An image for Kubernetes, which is also enough to run `qdup` with no network:
#
#     docker build -t qdup-spark .
#     docker run --rm -v "$PWD:/data" qdup-spark qdup pipeline --train /data/train.csv --output /data/run
FROM apache/spark:4.1.0 AS spark

FROM python:3.11-slim-bookworm
RUN apt-get update \
    && apt-get install -y --no-install-recommends libnss-wrapper openjdk-17-jre-headless procps tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 185 --create-home spark
# Kubernetes starts drivers and executors through these, which the pyspark package leaves out.
COPY --from=spark /opt/entrypoint.sh /opt/decom.sh /opt/

WORKDIR /opt/qdup-spark
COPY pyproject.toml requirements.lock README.md spark-submit.sh ./
COPY conf conf
COPY jobs jobs
COPY examples examples
COPY qdup_spark qdup_spark
RUN python -m venv /opt/qdup \
    && /opt/qdup/bin/pip install --no-cache-dir --constraint requirements.lock . \
    && ln -s /opt/qdup/lib/python3.11/site-packages/pyspark /opt/spark \
    && install -d -o spark /opt/qdup-cache /opt/work

ENV PATH=/opt/qdup/bin:$PATH SPARK_HOME=/opt/spark PYSPARK_PYTHON=/opt/qdup/bin/python \
    QDUP_CACHE=/opt/qdup-cache NUMBA_CACHE_DIR=/opt/qdup-cache/numba
WORKDIR /opt/work

# One run fills the cache with the encoder, the vectors, GraphFrames and Numba's kernels.
# The jars go among Spark's own, since a driver needs S3 before it can fetch anything.
RUN qdup featurize --input /opt/qdup-spark/examples/helpdesk_train.csv --output /tmp/features --set spark.s3a=true \
    && for jar in /opt/qdup-cache/jars/*/*.jar; do name=${jar##*/}; mv "$jar" "/opt/spark/jars/${name#*_}"; done \
    && rm -rf /tmp/features /root/.ivy2* /root/.cache /opt/qdup-cache/jars /opt/qdup-cache/embeddings \
    && chown -R spark /opt/qdup-cache

USER spark
ENTRYPOINT ["/opt/entrypoint.sh"]
