"""The import formats, column roles and limits."""

from enum import StrEnum

from dptools.text.languages import SOURCE, TARGET

DOCUMENT = "document"
COLUMN_ROLES = SOURCE, TARGET, DOCUMENT


class ImportFormat(StrEnum):
    """A file format that dp-import reads."""

    TABLE = "table"
    BARS = "bars"
    XLSX = "xlsx"
    JSON = "json"
    JSONL = "jsonl"
    TMX = "tmx"
    SGML = "sgml"
    LINES = "lines"
    SRT = "srt"
    ASS = "ass"
    VTT = "vtt"
