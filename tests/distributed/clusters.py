"""Tables, and the processes of a Ray that a test started."""

import pyarrow
import pyarrow.parquet
import pytest

# Ray leaves its log files and its children for the interpreter to close.
RAY_LEAKS = pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
SAME_FIGURES = ("rows", "empty", "failed", "escalated", "shares", "questions", "shown")


def write_tickets(path, numbers):
    texts = [f"Ticket {n} came" if n % 50 else None for n in numbers]
    pyarrow.parquet.write_table(pyarrow.table({"id": list(numbers), "text": texts}), path)


def read_parts(path):
    """The rows, once their places are known to be each of the input's, in order."""
    table = pyarrow.parquet.read_table(path)
    assert table["answer_row"].to_pylist() == list(range(len(table)))
    return table.drop_columns("answer_row").to_pylist()


def read_file(path):
    return pyarrow.parquet.read_table(path).to_pylist()


def figures(result):
    return {name: result[name] for name in SAME_FIGURES}


def kill_actors(killed, *ancestors):
    """Those below these processes, or below this one."""
    import psutil  # Ray brings it.

    for ancestor in ancestors or [None]:
        for process in psutil.Process(ancestor).children(recursive=True):
            if process.name().startswith("ray::MapWorker"):
                process.kill()
                killed.append(process.pid)
