"""Servers that share one database."""

import contextlib
import tempfile

from fleets import ADMIN, Server
from processes import background, eventually, free_port, run


class Replicas(contextlib.ExitStack):
    """The first runs the Postgres. All have the same admin token."""

    def __init__(self, binaries):
        super().__init__()
        self.program = binaries / "gpufleet-server"
        data = self.enter_context(tempfile.TemporaryDirectory(dir="/tmp"))
        self.database_url = f"postgres:///postgres?user=gpufleet&host={data}/postgres"
        self.first = self.start("--data-dir", data)

    def add(self, days_ahead=0):
        if not days_ahead:
            return self.start("--database-url", self.database_url)
        # faketime itself would not pass on the signal that stops the server.
        library = run("faketime", "now", "printenv", "LD_PRELOAD").stdout.strip()
        clock = [f"LD_PRELOAD={library}", f"FAKETIME=+{days_ahead}d", "FAKETIME_DONT_FAKE_MONOTONIC=1"]
        return self.start("--database-url", self.database_url, variables=clock)

    def start(self, *flags, variables=()):
        address = f"127.0.0.1:{free_port()}"
        command = [self.program, "--listen", address, "--admin-token", ADMIN, *flags]
        self.enter_context(background("env", *variables, *command))
        server = Server(f"http://{address}")
        eventually(lambda: server.call("GET", "/readyz"))
        return server

    def sql(self, statement):
        run("psql", self.database_url, "--command", statement)
