"""The CPU time that each view of a finished run takes, in a new MLflow store.

python tests/benchmarks/logging_cost.py OUT
"""

import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from optimize.state.journal import read_record
from optimize.views.mlflow.store import open_client
from optimize.views.mlflow.tracking import Tracker
from optimize.views.report.page import write_report
from optimize.views.result import result_of, write_result


def timed(what: str, step: Callable[[], object]):
    start = time.process_time()
    made = step()
    print(f"{time.process_time() - start:6.2f} s  {what}")
    return made


def main() -> None:
    record = read_record(Path(sys.argv[1]))
    with TemporaryDirectory() as folder:
        os.environ["MLFLOW_TRACKING_URI"] = f"sqlite:///{folder}/mlflow.db"
        result = result_of(record, Path(folder))
        write_result(result)
        timed("importing MLflow and creating the store", open_client)
        tracker = timed("the parent run", lambda: Tracker(record))
        timed("the report", lambda: write_report(record, result.out))
        timed(f"{len(record.candidates)} candidates", lambda: tracker.finish(result))
        timed("traces", tracker.log_traces)
        timed("all of it again", lambda: (tracker.finish(result), tracker.log_traces()))


if __name__ == "__main__":
    main()
