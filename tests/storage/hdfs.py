"""A real name node and data node on loopback, from Hadoop's own test jar."""

import subprocess
from contextlib import contextmanager

import requests

from tests.cluster.servers import HOST, SPARK_HOME, Server, free_ports, program


@contextmanager
def running_hdfs(folder):
    (client,) = SPARK_HOME.glob("jars/hadoop-client-api-*.jar")
    jar = f"org.apache.hadoop:hadoop-client-minicluster:{client.stem.rpartition('-')[2]}"
    subprocess.run(["mvn", "-q", "dependency:copy", f"-Dartifact={jar}", f"-DoutputDirectory={folder}"], check=True)
    port, web_port = free_ports(2)
    settings = {
        "fs.defaultFS": f"hdfs://{HOST}:{port}",
        "hadoop.tmp.dir": folder,
        "dfs.replication": 1,
        "dfs.namenode.http-address": f"{HOST}:{web_port}",
        "dfs.namenode.resource.du.reserved": 0,
        "dfs.datanode.hostname": HOST,
        **{f"dfs.datanode.{kind}address": f"{HOST}:0" for kind in ("", "ipc.", "http.")},
    }

    def node(name):
        java = [program("java"), "-Xmx256m", "-XX:TieredStopAtLevel=1", "-cp", f"{SPARK_HOME}/jars/*:{folder}/*"]
        return [*java, f"org.apache.hadoop.hdfs.server.{name}", *(f"-D{key}={v}" for key, v in settings.items())]

    def is_ready():
        url = f"http://{HOST}:{web_port}/jmx?qry=Hadoop:service=NameNode,name=FSNamesystemState"
        return any(bean["NumLiveDataNodes"] for bean in requests.get(url, timeout=30).json()["beans"])

    subprocess.run([*node("namenode.NameNode"), "-format"], check=True, capture_output=True)
    with (
        Server("namenode", folder, node("namenode.NameNode"), is_ready) as names,
        Server("datanode", folder, node("datanode.DataNode"), is_ready) as data,
    ):
        names.wait(90), data.wait(90)
        yield settings["fs.defaultFS"]
