"""Campaigns in Redis: their options, contacts, queue and results."""
