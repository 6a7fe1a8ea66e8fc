"""The logic shared by carriers that control a call by webhooks and send its audio over a WebSocket.

It reads Twilio's field names and writes TwiML. A carrier's `Dialect` translates both.
"""
