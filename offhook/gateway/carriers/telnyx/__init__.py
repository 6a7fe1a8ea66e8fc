"""Telnyx, through TeXML and media streaming."""
