"""The direct SIP carrier. It needs the `sip` extra, so baresip is imported only if `--sip-listen` is set."""
