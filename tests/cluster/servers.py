"""A Spark master with two workers, an MLflow server and an S3 server, all on loopback."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import pyspark
import requests

HOST = "127.0.0.1"
BUCKET = "qdup"
ACCESS_KEY, SECRET_KEY = "qdup-test-access", "qdup-test-s3cr3t-key"
SPARK_HOME = Path(pyspark.__file__).parent


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for _ in range(count)]


def program(name):
    if not (path := shutil.which(name) or shutil.which(name, path=Path(sys.executable).parent)):
        raise FileNotFoundError(f"`{name}` is not on the PATH. Install it with .ci/install-cluster-tools.")
    return path


class Server:
    """A process with a log, which can be stopped and started again."""

    def __init__(self, name, folder, command, is_ready, env=None):
        self.log, self.command, self.is_ready, self.env = folder / f"{name}.log", command, is_ready, env

    def start(self):
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                list(map(str, self.command)),
                cwd=self.log.parent,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        return self

    def wait(self, seconds=300):
        deadline = time.monotonic() + seconds
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(requests.RequestException):
                if self.is_ready():
                    return self
            time.sleep(0.3)
        raise RuntimeError(f"{self.log.stem} did not start:\n{self.log.read_text()[-3000:]}")

    def processes(self):
        own = psutil.Process(self.process.pid)
        return [own, *own.children(recursive=True)]

    def stop(self):
        if self.process.poll() is None:
            for process in self.processes():
                with suppress(psutil.NoSuchProcess):
                    process.send_signal(signal.SIGKILL)
            self.process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()


class S3Server(Server):
    """SeaweedFS, with one bucket. `environment` is all that a client needs."""

    root = f"s3a://{BUCKET}"

    def __init__(self, folder):
        (data := folder / "s3").mkdir(parents=True, exist_ok=True)
        identity = {
            "name": "tests",
            "credentials": [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}],
            "actions": ["Admin"],
        }
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
        ports = dict(zip(names, free_ports(len(names)), strict=True))
        self.endpoint, self._filer = (f"http://{HOST}:{ports[name]}" for name in ("s3.port", "filer.port"))
        self.environment = {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        options = ports | {
            "dir": data,
            "ip": HOST,
            "ip.bind": HOST,
            "master.telemetry": "false",
            "master.peers": "none",
            "master.volumeSizeLimitMB": 1024,
            "volume.max": 200,
            "s3.config": folder / "s3.json",
            "s3.port.iceberg": 0,
        }
        command = [program("weed"), "server", "-s3", *(f"-{key}={value}" for key, value in options.items())]
        super().__init__("s3", folder, command, self._is_writable, {"PATH": os.defpath, "HOME": str(folder)})

    def _is_writable(self):
        url = self._url(f"{self.root}/ready")
        is_stored = requests.put(url, b"1", timeout=30).ok and requests.delete(url, timeout=30).ok
        return is_stored and requests.get(f"{self.endpoint}/status", timeout=30).ok

    @contextmanager
    def full_disk(self):
        """Wants the whole disk free, so it refuses writes as it does on a full one, and serves reads."""
        known = self.write(f"{self.root}/known", b"1")
        self.stop()
        self.command.append("-volume.minFreeSpace=100")
        self.is_ready = lambda: self.read(known) and requests.get(f"{self.endpoint}/status", timeout=30).ok
        try:
            yield self.start().wait()
        finally:
            self.stop()
            self.command.pop()
            self.is_ready = self._is_writable
            self.start().wait()

    def _url(self, uri):
        return f"{self._filer}/buckets/{uri.removeprefix('s3a://')}"

    def write(self, uri, content):
        requests.put(self._url(uri), content, timeout=600).raise_for_status()
        return uri

    def read(self, uri):
        (response := requests.get(self._url(uri), timeout=600)).raise_for_status()
        return response.content

    def files(self, uri):
        """The URIs of all objects under a folder."""
        headers = {"Accept": "application/json"}
        response = requests.get(f"{self._url(uri)}/?limit=100000", headers=headers, timeout=60)
        found = []
        for entry in (response.json()["Entries"] or []) if response.ok else []:
            child = f"s3a://{entry['FullPath'].removeprefix('/buckets/')}"
            found += self.files(child) if entry["Mode"] >> 31 else [child]
        return found


class TrackingServer(Server):
    def __init__(self, folder):
        (port,) = free_ports(1)
        self.uri = f"http://{HOST}:{port}"
        self.environment = {"MLFLOW_TRACKING_URI": self.uri, "MLFLOW_DISABLE_TELEMETRY": "true"}
        command = [sys.executable, "-m", "mlflow", "server", "--host", HOST, "--port", port, "--workers", 1]
        command += ["--backend-store-uri", f"sqlite:///{folder}/mlflow.db"]
        command += ["--artifacts-destination", folder / "artifacts"]
        env = os.environ | {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
        env.pop("MLFLOW_TRACKING_URI", None)
        super().__init__("mlflow", folder, command, lambda: requests.get(f"{self.uri}/health", timeout=30).ok, env)


class Master(Server):
    def __init__(self, folder):
        port, self._ui_port = free_ports(2)
        self.url = f"spark://{HOST}:{port}"
        command = [*_daemon(SPARK_HOME, "master.Master"), "--port", port, "--webui-port", self._ui_port]
        super().__init__("master", folder, command, self.state, _daemon_environment(SPARK_HOME))

    def state(self):
        return requests.get(f"http://{HOST}:{self._ui_port}/json/", timeout=30).json()


class Worker(Server):
    """A `bare` one sees the system's programs, Spark and a folder of its own: no Python, checkout or cache."""

    def __init__(self, name, folder, master, cores, memory, bare):
        own = self._own = folder / name
        own.mkdir(exist_ok=True)
        home, work = (Path("/spark"), Path("/worker")) if bare else (SPARK_HOME, own)
        port, ui_port = free_ports(2)
        command = [*_daemon(home, "worker.Worker"), "--port", port, "--webui-port", ui_port, "--work-dir", work]
        command += ["--cores", cores, "--memory", memory, master.url]
        super().__init__(
            name,
            folder,
            [*sandbox(own), *command] if bare else command,
            lambda: any(worker["port"] == port for worker in master.state()["workers"]),
            _daemon_environment(home) | {"SPARK_LOCAL_DIRS": str(work)},
        )

    def stop(self):
        """Its executors' logs stay, and the gigabytes that they were sent go."""
        super().stop()
        for folder in [*self._own.glob("spark-*"), *self._own.glob("app-*/*/qdup-*")]:
            shutil.rmtree(folder, ignore_errors=True)
        for jar in self._own.glob("app-*/*/*.jar"):
            jar.unlink()

    def executors(self):
        found = []
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                if "org.apache.spark.executor.CoarseGrainedExecutorBackend" in process.cmdline():
                    found.append(process)
        return found


def _java_home():
    return Path(os.environ.get("JAVA_HOME") or Path(program("java")).resolve().parents[1])


def _daemon(home, name):
    flags = ["-Xmx256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Dspark.master.rest.enabled=false"]
    java = _java_home() / "bin" / "java"
    return [java, *flags, "-cp", f"{home}/jars/*", f"org.apache.spark.deploy.{name}", "--host", HOST]


def _daemon_environment(home):
    (scala,) = SPARK_HOME.glob("jars/scala-library-*.jar")
    return {
        "PATH": os.defpath,
        "JAVA_HOME": str(_java_home()),
        "SPARK_HOME": str(home),
        "SPARK_SCALA_VERSION": scala.stem.removeprefix("scala-library-").rpartition(".")[0],
        "SPARK_LOCAL_IP": HOST,
        "SPARK_LOCAL_HOSTNAME": HOST,
        "AWS_EC2_METADATA_DISABLED": "true",
    }


def sandbox(folder):
    command = [program("bwrap"), "--unshare-pid", "--die-with-parent", "--proc", "/proc", "--dev", "/dev"]
    for path in ("/usr", "/etc", "/bin", "/lib", "/lib64", "/sys", _java_home()):
        command += ["--ro-bind-try", path, path]
    for path in {"/tmp", "/usr/local", *map(str, Path("/usr/lib").glob("python3*"))}:
        command += ["--tmpfs", path]
    return [*command, "--ro-bind", SPARK_HOME, "/spark", "--bind", folder, "/worker", "--chdir", "/worker"]


class Cluster:
    """The running servers. `environment` leads a job to them."""

    def __init__(self, s3=None, tracking=None, master=None, workers=()):
        self.s3, self.tracking, self.master, self.workers = s3, tracking, master, workers
        self.environment = {"QDUP_MASTER": master.url, "SPARK_LOCAL_IP": HOST} if master else {}
        for server in filter(None, (s3, tracking)):
            self.environment |= server.environment


@contextmanager
def running(folder, parts=("spark", "mlflow", "s3"), cores=1, memory="2g", bare=False):
    folder = Path(folder).absolute()
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        kinds = {"s3": S3Server, "mlflow": TrackingServer, "spark": Master}
        s3, tracking, master = (stack.enter_context(kinds[part](folder)) if part in parts else None for part in kinds)
        workers = [
            stack.enter_context(Worker(name, folder, master.wait(), cores, memory, bare))
            for name in ("worker1", "worker2")
            if master
        ]
        for server in filter(None, (s3, tracking, *workers)):
            server.wait()
        cluster = Cluster(s3, tracking, master, workers)
        if bare:  # The workers have one address, so Spark would take them to have one disk.
            (folder / "spark-defaults.conf").write_text("spark.shuffle.readHostLocalDisk false\n")
            cluster.environment["SPARK_CONF_DIR"] = str(folder)
        yield cluster
