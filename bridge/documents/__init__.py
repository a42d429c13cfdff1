"""PDF, Office and text files as text. The parsers run in a child process, which imports this."""
