"""Simulates the carriers other than Twilio. Those with webhooks translate to and from its messages and TwiML."""
