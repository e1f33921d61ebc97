"""The command line. Each command's module parses options, calls the library and prints."""
