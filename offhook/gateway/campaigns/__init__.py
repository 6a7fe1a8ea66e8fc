"""Outbound campaigns: importing contacts, dialing them within their local hours, and exporting the results."""
