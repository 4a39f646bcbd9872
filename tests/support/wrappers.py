"""What launchers, container runtimes and CloudWatch make of a job's output.

Each takes the text and a random.Random. The entries of a wrapper are `STEP` seconds apart.
"""

import csv
import io
import itertools
import json
import re
from datetime import UTC, datetime

START = 1772330400  # 2026-03-01T02:00:00Z
STEP = 0.25


def lines_of(text):
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def millis(index):
    return round(1000 * (START + STEP * index))


def moment(index):
    return datetime.fromtimestamp(millis(index) / 1000, UTC)


def nanos(index):
    return f"{moment(index):%Y-%m-%dT%H:%M:%S.%f}321Z"


def insights_time(index):
    return f"{moment(index):%Y-%m-%d %H:%M:%S.%f}"[:-3]


def parts_of(line, chance):
    """The line, whole or cut in up to three places."""
    count = min(chance.choice([0, 0, 1, 3]), len(line) - 1)
    cuts = [0, *sorted(chance.sample(range(1, len(line)), count)), len(line)]
    return [line[start:end] for start, end in itertools.pairwise(cuts)]


def prefixed(prefix):
    return lambda text, _: "".join(prefix(i) + line for i, line in enumerate(lines_of(text)))


def escaped(text, _):
    return re.sub(r"[\0-\t\v-\x1f]", lambda match: f"#{ord(match[0]):03o}", text)


def mpirun_writes(text, chance):
    """Open MPI 4 tags each write, and another rank's may come between two of them."""
    result = ""
    for line in lines_of(text):
        for index, part in enumerate(parts_of(line, chance)):
            if index > 0 and chance.random() < 0.5:
                result += "[1,1]<stderr>:42 warnings\n"
            result += "[1,0]<stdout>:" + part
    return result


def container_entries(text, chance):
    """The (stream, part of a line) pairs of a runtime, with the other stream's lines between."""
    for line in lines_of(text):
        for index, part in enumerate(parts_of(line, chance)):
            if index > 0 and chance.random() < 0.5:
                yield "stderr", "\n"
            yield "stdout", part


def json_lines(objects, **style):
    return "".join(json.dumps(each, **style) + "\n" for each in objects)


def docker(text, chance):
    entries = enumerate(container_entries(text, chance))
    objects = ({"log": part, "stream": stream, "time": nanos(i)} for i, (stream, part) in entries)
    dump = json_lines(objects, separators=(",", ":"), ensure_ascii=False)
    return dump.replace("<", "\\u003c").replace(">", "\\u003e")


def cri_entries(text, chance):
    for index, (stream, part) in enumerate(container_entries(text, chance)):
        yield nanos(index), stream, "F" if part.endswith("\n") else "P", part.removesuffix("\n")


def cri(text, chance):
    return "".join(" ".join(entry) + "\n" for entry in cri_entries(text, chance))


def fluent_bit(text, chance):
    pod = {"kubernetes": {"pod_name": "train-0", "labels": {"job": "7"}}}
    keys = ("time", "stream", "_p", "log")
    return json_lines(dict(zip(keys, e, strict=True)) | pod for e in cri_entries(text, chance))


def messages_of(text):
    return enumerate(line.removesuffix("\n") for line in lines_of(text))


def events_of(text, **more):
    return [
        {**more, "timestamp": millis(i), "message": message, "ingestionTime": millis(i) + 900}
        for i, message in messages_of(text)
    ]


def document(value, chance):
    return json.dumps(value, indent=chance.choice([None, 4])) + "\n"


def get_log_events(text, chance):
    events = events_of(text)
    split = chance.randrange(len(events) + 1)
    pages = chance.choice([[events], [events[:split], events[split:], []]])
    tokens = {"nextForwardToken": "f/3", "nextBackwardToken": "b/3"}
    return "".join(document({"events": page, **tokens}, chance) for page in pages)


def filter_log_events(text, chance):
    events = events_of(text, logStreamName="job/algo-1-17", eventId="3" * 56)
    return document({"events": events, "searchedLogStreams": []}, chance)


def subscription(text, chance):
    events = [{"id": str(i), "timestamp": millis(i), "message": m} for i, m in messages_of(text)]
    return document({"messageType": "DATA_MESSAGE", "logEvents": events}, chance)


def insights_rows(text, chance):
    rows = [{"@timestamp": insights_time(i), "@message": m} for i, m in messages_of(text)]
    return rows[:: chance.choice([1, -1])]


def get_query_results(text, chance):
    rows = [
        [{"field": name, "value": value} for name, value in (row | {"@ptr": "Cm"}).items()]
        for row in insights_rows(text, chance)
    ]
    statistics = {"recordsMatched": float(len(rows))}
    return document({"results": rows, "statistics": statistics, "status": "Complete"}, chance)


def csv_of(rows, chance):
    file = io.StringIO()
    quoting = chance.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    writer = csv.DictWriter(file, rows[0], quoting=quoting, delimiter=chance.choice(",,;"))
    writer.writeheader()
    writer.writerows(rows)
    return file.getvalue()


def console_csv(text, chance):
    more = chance.choice([{}, {"logStreamName": "job/algo-1-17"}])
    rows = [{"timestamp": millis(i), "message": m, **more} for i, m in messages_of(text)]
    return csv_of(rows, chance)


def cli_text(text, _):
    rows = (f"EVENTS\t{millis(i) + 900}\t{m}\t{millis(i)}\n" for i, m in messages_of(text))
    return "b/3\tf/3\n" + "".join(rows)


def cloud_logging(text, chance):
    entries = [
        {"insertId": f"a{i}", "resource": {"type": "job"}, "textPayload": m, "timestamp": nanos(i)}
        for i, m in messages_of(text)
    ]
    return document(entries[::-1], chance)


def journal(text, _):
    return json_lines(
        {"__REALTIME_TIMESTAMP": f"{millis(i)}000", "_PID": "7", "MESSAGE": m}
        for i, m in messages_of(text)
    )


PREFIXES = {
    "mpirun": prefixed(lambda _: "[1,0]<stdout>:"),
    "mpirun-time": prefixed(lambda i: f"{moment(i).ctime()}<stdout>:"),
    "mpirun-5": prefixed(lambda i: f"[{moment(i).ctime()}][1,0][node-1:4242]<stdout>: "),
    "sagemaker-mpirun": prefixed(lambda _: "[1,mpirank:0,algo-1]<stdout>:"),
    "srun": prefixed(lambda _: " 3: "),
    "srun-heterogeneous": prefixed(lambda _: "P0  3: "),
    "torchrun": prefixed(lambda _: "[default0]:"),
    "kubectl": prefixed(lambda i: f"[pod/train-0/main] {nanos(i)} "),
    "compose": prefixed(lambda _: "trainer-1  | "),
    "ray": prefixed(lambda _: "\x1b[36m(RayTrainWorker pid=71)\x1b[0m "),
    "timestamp": prefixed(lambda i: f"[{moment(i):%Y-%m-%d %H:%M:%S},250] "),
    "ts": prefixed(lambda i: f"{moment(i):%b %d %H:%M:%S} "),
    "syslog": prefixed(lambda i: f"{moment(i):%b %e %H:%M:%S} node-1 train[71]: "),
    "aws-logs-tail": prefixed(lambda i: f"{moment(i):%Y-%m-%dT%H:%M:%S.%f}+00:00 job/algo-1-17 "),
}
# These see the job's own text, and no other wrapper's.
TERMINALS = {
    "mpirun-writes": mpirun_writes,
    "crlf": lambda text, _: text.replace("\n", "\r\n"),
    "colour": lambda text, _: re.sub(r"(?m)^.+$", "\x1b[34m\\g<0>\x1b[0m", text),
    "escapes": escaped,
    "escaped-crlf": lambda text, chance: escaped(text.replace("\n", "\r\n"), chance),
    "escaped-newlines": lambda text, chance: (
        escaped(text, chance)[:-1].replace("\n", "#012") + "\n"
    ),
}
WRAPPERS = {
    "docker": docker,
    "cri": cri,
    "fluent-bit": fluent_bit,
    "get-log-events": get_log_events,
    "filter-log-events": filter_log_events,
    "subscription": subscription,
    "event-list": lambda text, chance: document(events_of(text), chance),
    "event-lines": lambda text, _: json_lines(events_of(text)),
    "message-list": lambda text, _: json.dumps([m for _, m in messages_of(text)], indent=4) + "\n",
    "get-query-results": get_query_results,
    "insights-json": lambda text, chance: document(insights_rows(text, chance), chance),
    "insights-csv": lambda text, chance: csv_of(insights_rows(text, chance), chance),
    "console-csv": console_csv,
    "cli-text": cli_text,
    "cloud-logging": cloud_logging,
    "journal": journal,
}
