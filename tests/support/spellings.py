"""Ways in which a text file comes out when people and their tools save it."""

import gzip

ENCODINGS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "utf-16": lambda text: ("\ufeff" + text.replace("\n", "\r\n")).encode("utf-16-le"),
    "utf-16-be": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "gzipped-utf-16": lambda text: gzip.compress(text.encode("utf-16")),
    "no-final-newline": lambda text: text.rstrip().encode(),
}
