"""Whisper in this process: CTranslate2 on a CPU, torch on a GPU."""
