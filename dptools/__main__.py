"""The entry point of `python -m dptools`."""

from dptools.cli.main import main

main()
