"""`dptools answer`: answer questions with a seq2seq model."""

from dptools.cli.summarize import build_task_command
from dptools.workspace.layout import ANSWER

command = build_task_command(ANSWER, "Answer each line of raw Chinese text as a question.")
