import io
import json
from contextlib import redirect_stderr, redirect_stdout

import pytest

from qdup_spark.cli.main import main


@pytest.fixture(scope="session")
def qdup(spark):
    """Runs a command in this process. Gives its JSON summary, or for a failure its message."""

    def qdup(*arguments, code=0):
        with (
            pytest.MonkeyPatch.context() as patch,
            redirect_stdout(io.StringIO()) as out,
            redirect_stderr(io.StringIO()),
        ):
            patch.setattr("signal.signal", lambda *_: None)
            returned = main([*map(str, arguments), "--json"])
        summary = json.loads(out.getvalue())
        assert returned == code, summary
        return summary["error"] if code else summary

    return qdup
