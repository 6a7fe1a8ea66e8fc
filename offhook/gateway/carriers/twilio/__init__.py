"""The Twilio carrier: webhooks, Media Streams and the REST API."""
