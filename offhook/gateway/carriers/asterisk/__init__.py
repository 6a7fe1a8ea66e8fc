"""Asterisk, through chan_websocket and a dialplan that requests each next step."""
