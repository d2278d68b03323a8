"""Runs the query that standard input describes, and prints its rows as JSON. It needs only libpq, for PostgreSQL."""

import ctypes
import json
import math
import os
import sqlite3
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import quote

MAX_CELL_CHARACTERS = 4000
MAX_EXACT_INTEGER = 2**53
CONNECT_SECONDS = 10
# libpq's statuses of a result.
EMPTY_QUERY, COMMAND_OK, TUPLES_OK, COPY_OUT, COPY_IN, SINGLE_TUPLE = 0, 1, 2, 3, 4, 9
# By PostgreSQL's type ids. Everything else stays text, numeric included, whose digits a float would lose.
DECODERS: dict[int, Callable[[str], Any]] = {
    16: lambda text: text == "t",
    **dict.fromkeys((20, 21, 23, 26), int),
    **dict.fromkeys((700, 701), float),
    **dict.fromkeys((114, 3802), lambda text: text if len(text) > MAX_CELL_CHARACTERS else json.loads(text)),
}


class Table:
    """One statement's result, within the request's bounds."""

    def __init__(self, request: dict[str, Any], columns: list[str]) -> None:
        self.columns = columns
        self.rows: list[list[Any]] = []
        self.rows_affected: int | None = None
        self.truncated = self.full = False
        self.max_rows, self.room = request["max_rows"], request["max_bytes"]

    def add(self, values: list[Any]) -> None:
        row = [self.cell(value) for value in values]
        # The agent's report quotes the output once more.
        self.room -= len(json.dumps(json.dumps(row, ensure_ascii=False), ensure_ascii=False).encode())
        if self.room < 0 or len(self.rows) == self.max_rows:
            self.truncated = self.full = True
        else:
            self.rows.append(row)

    def cell(self, value: Any) -> Any:
        if isinstance(value, bytes):
            value = "\\x" + value[:MAX_CELL_CHARACTERS].hex()
        if isinstance(value, str) and len(value) > MAX_CELL_CHARACTERS:
            self.truncated = True
            return value[:MAX_CELL_CHARACTERS] + "[... cut]"
        # JSON has no infinity, and many of its readers round a large integer.
        is_inexact = isinstance(value, int) and abs(value) > MAX_EXACT_INTEGER
        return json.dumps(value) if is_inexact or (isinstance(value, float) and not math.isfinite(value)) else value


def statements(sql: str) -> Iterator[str]:
    start = 0
    for end, character in enumerate(sql, 1):
        if character == ";" and sqlite3.complete_statement(sql[start:end]):
            yield sql[start:end]
            start = end
    yield sql[start:]


def first_word(statement: str) -> str:
    text = statement.lstrip()
    while text.startswith(("--", "/*")):
        text = text.partition("\n" if text.startswith("--") else "*/")[2].lstrip()
    return "".join(text.replace(";", " ").split()[:1]).upper()


def query_sqlite(request: dict[str, Any]) -> Table:
    path, deadline = request["target"], time.monotonic() + request["seconds"]
    parts = [part for part in statements(request["query"]) if first_word(part)]
    verbs = {first_word(part) for part in parts}
    if path != ":memory:" and not os.path.exists(path) and "CREATE" not in verbs:
        sys.exit(f"there is no file {path}. Check `database`; only a CREATE statement makes one.")
    connection = sqlite3.connect(f"file:{quote(path)}", uri=True, isolation_level=None)
    connection.text_factory = lambda data: data.decode(errors="replace")
    connection.set_progress_handler(lambda: time.monotonic() > deadline, 10_000)
    table = Table(request, [])
    try:
        if len(parts) > 1 and not verbs & {"BEGIN", "VACUUM"}:
            connection.execute("BEGIN")
        for part in parts:
            cursor = connection.execute(part, request["parameters"])
            table = Table(request, [column[0] for column in cursor.description or ()])
            while not table.full and (row := cursor.fetchone()) is not None:
                table.add(row)
            table.rows_affected = cursor.rowcount if cursor.rowcount >= 0 and not table.full else None
            cursor.close()
        if "BEGIN" not in verbs:
            connection.commit()
    except sqlite3.Error as error:
        sys.exit("it ran for longer than `timeout_seconds`." if time.monotonic() > deadline else f"{error}.")
    if connection.in_transaction:
        sys.exit("its BEGIN has no COMMIT, so it was rolled back.")
    return table


def load_libpq() -> ctypes.CDLL:
    try:
        libpq = ctypes.CDLL("libpq.5.dylib" if sys.platform == "darwin" else "libpq.so.5")
    except OSError:
        sys.exit("PostgreSQL's client library, libpq, is not installed. Debian's package is libpq5.")
    for name in ("PQconnectdbParams", "PQgetResult", "PQexec", "PQconninfoParse"):
        getattr(libpq, name).restype = ctypes.c_void_p
    for name in ("PQerrorMessage", "PQresultErrorMessage", "PQfname", "PQgetvalue", "PQcmdTuples"):
        getattr(libpq, name).restype = ctypes.c_char_p
    return libpq


def strings(values: list[str]) -> Any:
    return (ctypes.c_char_p * (len(values) + 1))(*(value.encode() for value in values), None)


def connect_postgres(libpq: ctypes.CDLL, request: dict[str, Any]) -> ctypes.c_void_p:
    target = request["target"]
    # libpq's own message would quote a part of the string, which may be the password.
    if ("=" in target or "://" in target) and not libpq.PQconninfoParse(target.encode(), None):
        sys.exit("the connection string is not valid. Its form is postgresql://USER:PASSWORD@HOST:PORT/NAME.")
    settings = {"connect_timeout": str(CONNECT_SECONDS), "dbname": target, "client_encoding": "UTF8"}
    connection = ctypes.c_void_p(libpq.PQconnectdbParams(strings([*settings]), strings([*settings.values()]), 1))
    if libpq.PQstatus(connection) != 0:
        sys.exit(libpq.PQerrorMessage(connection).decode(errors="replace"))
    libpq.PQexec(connection, b"SET statement_timeout = %d" % (request["seconds"] * 1000))
    return connection


def query_postgres(request: dict[str, Any]) -> Table:
    libpq = load_libpq()
    connection = connect_postgres(libpq, request)
    query, values = request["query"].encode(), request["parameters"]
    if values:
        sent = libpq.PQsendQueryParams(connection, query, len(values), None, strings(values), None, None, 0)
    else:
        sent = libpq.PQsendQuery(connection, query)
    if not sent:
        sys.exit(libpq.PQerrorMessage(connection).decode(errors="replace"))
    # Rows past the bound are read and dropped: to hang up would roll back an INSERT that returns them.
    libpq.PQsetSingleRowMode(connection)
    table, finished = Table(request, []), True
    while result := ctypes.c_void_p(libpq.PQgetResult(connection)):
        status, fields = libpq.PQresultStatus(result), range(libpq.PQnfields(result))
        if status in (COPY_OUT, COPY_IN):
            sys.exit("COPY to or from the client is not supported. Use psql in run_command.")
        if status not in (EMPTY_QUERY, COMMAND_OK, TUPLES_OK, SINGLE_TUPLE):
            sys.exit(libpq.PQresultErrorMessage(result).decode(errors="replace"))
        if finished:
            table = Table(request, [libpq.PQfname(result, field).decode() for field in fields])
        finished = status != SINGLE_TUPLE
        if finished:
            count = libpq.PQcmdTuples(result)
            table.rows_affected = int(count) if count else None
        elif not table.full:
            table.add([postgres_value(libpq, result, field) for field in fields])
        libpq.PQclear(result)
    if libpq.PQtransactionStatus(connection) != 0:
        sys.exit("its BEGIN has no COMMIT, so it was rolled back.")
    return table


def postgres_value(libpq: ctypes.CDLL, result: ctypes.c_void_p, field: int) -> Any:
    if libpq.PQgetisnull(result, 0, field):
        return None
    return DECODERS.get(libpq.PQftype(result, field), str)(libpq.PQgetvalue(result, 0, field).decode())


def main() -> None:
    request = json.load(sys.stdin)
    table = query_sqlite(request) if request["engine"] == "sqlite" else query_postgres(request)
    fields = {name: getattr(table, name) for name in ("columns", "rows", "rows_affected", "truncated")}
    json.dump({"engine": request["engine"], **fields}, sys.stdout, ensure_ascii=False)


main()
