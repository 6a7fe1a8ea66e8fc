"""Speech synthesis: one deadline scheduler, and the backends that it runs."""
