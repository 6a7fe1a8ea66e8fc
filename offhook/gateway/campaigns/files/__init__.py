"""Reads contact files and writes workbooks in a child process, so that neither stalls the event loop."""
