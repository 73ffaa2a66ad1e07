"""Under --all the tests have PyPI's librdkafka, so this runs those that use it with Debian's."""

import os
import re
import subprocess
from pathlib import Path

import pytest


@pytest.mark.slow
def test_with_the_systems_python():
    tests = [
        path
        for path in sorted(Path(__file__).parent.glob("test_*.py"))
        if re.search(r"(?m)^(from|import) confluent_kafka", path.read_text())
    ]
    environment = {name: value for name, value in os.environ.items() if name != "PG_TOPICS_REPORT"}
    command = ["/usr/bin/python3", "-B", "-m", "pytest", "-q", "-m", "not slow", *tests]
    subprocess.run(command, env=environment, check=True)
